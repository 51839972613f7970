#include "base/timeline.h"

#include <gtest/gtest.h>

#include <thread>

#include "base/activity.h"
#include "support/errors.h"

namespace deltafin {
namespace {

TEST(Timeline, GivesEachThreadARowForEachTrack) {
  std::string text;
  Timeline timeline([&](std::string_view piece) { text += piece; });
  AddSpan("layers", "layer", 3, 1, 1.5);
  AddSpan("layers", "layer", 4, 1.5, 2);
  std::thread([] { AddSpan("layers", "other", {}, 1, 2); }).join();
  timeline.Finish();
  AddSpan("layers", "late", {}, 2, 3);
  EXPECT_EQ(text, R"([{"ph":"M","name":"process_name","pid":1,"args":{"name":"deltafin"}},
{"ph":"M","name":"thread_name","pid":1,"tid":1,"args":{"name":"layers"}},
{"ph":"X","name":"layer 3","pid":1,"tid":1,"ts":1000000,"dur":500000},
{"ph":"X","name":"layer 4","pid":1,"tid":1,"ts":1500000,"dur":500000},
{"ph":"M","name":"thread_name","pid":1,"tid":2,"args":{"name":"layers"}},
{"ph":"X","name":"other","pid":1,"tid":2,"ts":1000000,"dur":1000000}
]
)");
}

TEST(Timeline, AFailedWriteOnAnyThreadComesOutAtTheEnd) {
  bool is_full = false;
  Timeline timeline([&](std::string_view /*piece*/) {
    if (is_full) throw Error(ErrorKind::kIo, "the disk is full");
  });
  is_full = true;
  std::thread([] { AddSpan("drive 1", "needed", {}, 0, 1); }).join();
  EXPECT_TRUE(FailsWith(ErrorKind::kIo, {"full"}, [&] { timeline.Finish(); }));
}

TEST(Activity, AnInnerScopeTakesItsTimeFromTheOuter) {
  const auto of = [](Activity activity) {
    return SecondsOfThisThread()[static_cast<size_t>(activity)];
  };
  const auto pause = [] { std::this_thread::sleep_for(std::chrono::microseconds(100)); };
  const ScopedActivity outer(Activity::kSpine);
  double spine_s = 0;
  double drives_s = 0;
  {
    const ScopedActivity inner(Activity::kAwaitingDrives);
    spine_s = of(Activity::kSpine);
    drives_s = of(Activity::kAwaitingDrives);
    pause();
    EXPECT_EQ(of(Activity::kSpine), spine_s);
    EXPECT_GT(of(Activity::kAwaitingDrives), drives_s);
  }
  drives_s = of(Activity::kAwaitingDrives);
  pause();
  EXPECT_GT(of(Activity::kSpine), spine_s);
  EXPECT_EQ(of(Activity::kAwaitingDrives), drives_s);
}

}  // namespace
}  // namespace deltafin
