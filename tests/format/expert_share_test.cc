#include "format/expert_share.h"

#include "support/errors.h"

namespace deltafin {
namespace {

ExpertShare ParseShare(std::string_view text) { return ExpertShare::Parse(text); }

TEST(ExpertShare, IsWrittenAsItIsRead) {
  for (const char* text : {"1/1", "2/4", "1-3/4", "4,1/4", "0/2", "0,3-4,7/1024"}) {
    EXPECT_EQ(ParseShare(text).ToString(), text);
  }
}

TEST(ExpertShare, DealsExpertsInTurn) {
  const ExpertShare share = ParseShare("2,4/4");
  for (size_t number = 0; number < 20; ++number) EXPECT_EQ(share.Holds(number), number % 2 == 1);
  EXPECT_TRUE(share.Includes(ParseShare("2/2")) && ParseShare("2/2").Includes(share));
  EXPECT_FALSE(share.Includes(ParseShare("2/3")));
}

TEST(ExpertShare, HasTheSpineIfItBeginsWithOneOrNamesZero) {
  for (const char* text : {"1/4", "1,4/4", "0/4", "3,0/4"})
    EXPECT_TRUE(ParseShare(text).has_spine()) << text;
  for (const char* text : {"2/4", "4,1/4"}) EXPECT_FALSE(ParseShare(text).has_spine()) << text;
  EXPECT_TRUE(ParseShare("1-2/2").is_whole());
  EXPECT_FALSE(ParseShare("2,1/2").is_whole());
  EXPECT_FALSE(ParseShare("0/1").has_experts());
}

TEST(ExpertShare, RefusesWhatIsNoShare) {
  for (const char* text : {"", "1", "1/", "/4", "1/0", "5/4", "1,1/4", "3-2/4", "1/4x", "-1/4",
                           "1,/4", "1/1025", "25%"}) {
    EXPECT_TRUE(FailsWith(ErrorKind::kUsage, {}, [&] { ParseShare(text); })) << text;
  }
}

}  // namespace
}  // namespace deltafin
