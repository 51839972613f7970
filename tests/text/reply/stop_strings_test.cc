#include "text/reply/stop_strings.h"

#include <gtest/gtest.h>

#include <array>

#include "text/seeded.h"

namespace deltafin::text {
namespace {

using Strings = std::vector<std::string>;

TEST(StopStrings, HoldsBackOnlyWhatMayBecomeAStop) {
  StopStrings stops(Strings{"END", "你好", ""});
  EXPECT_EQ(stops.Push("an E"), "an ");
  EXPECT_EQ(stops.Push("N"), "");
  EXPECT_EQ(stops.Push("E你"), "ENE");
  EXPECT_EQ(stops.Finish(), "你");
  EXPECT_EQ(stops.Push("好"), "好");
  EXPECT_EQ(stops.matched(), "");
}

TEST(StopStrings, DropsAllFromTheStopOn) {
  StopStrings stops(Strings{"ND", "END"});
  EXPECT_EQ(stops.Push("an EN"), "an ");
  EXPECT_EQ(stops.Push("D, and"), "");
  EXPECT_EQ(stops.Push(" more"), "");
  EXPECT_EQ(stops.Finish(), "");
  EXPECT_EQ(stops.matched(), "END");
}

std::string CutPlainly(const std::string& text, const Strings& stops) {
  for (size_t end = 1; end <= text.size(); ++end) {
    size_t longest = 0;
    for (const std::string& stop : stops) {
      if (text.substr(0, end).ends_with(stop)) longest = std::max(longest, stop.size());
    }
    if (longest > 0) return text.substr(0, end - longest);
  }
  return text;
}

TEST(StopStrings, AgreesWithAPlainSearchHoweverTheTextIsCut) {
  constexpr auto kLetters = std::to_array<std::string_view>({"a", "a", "b"});
  for (uint32_t seed = 0; seed < 2000; ++seed) {
    std::mt19937 random(seed);
    const Strings strings = {"ab" + RandomText(random, kLetters, 7),
                             RandomText(random, kLetters, 9)};
    StopStrings stops(strings);
    std::string text;
    std::string shown;
    for (int i = 0; i < 12; ++i) {
      const std::string piece = RandomText(random, kLetters, 5);
      text += piece;
      shown += stops.Push(piece);
    }
    ASSERT_EQ(shown + stops.Finish(), CutPlainly(text, strings)) << "seed " << seed;
  }
}

}  // namespace
}  // namespace deltafin::text
