#include "io/watchdog/watchdog.h"

#include <gmock/gmock.h>
#include <sys/stat.h>
#include <unistd.h>

#include <fstream>
#include <future>

#include "base/fail.h"
#include "base/system/interrupt.h"
#include "io/files/file.h"
#include "io/waiting.h"
#include "support/errors.h"
#include "support/files.h"

namespace deltafin::io {
namespace {

using testing::ElementsAre;
using testing::ExitedWithCode;

TEST(CallWithDeadline, GivesTheResultOrTheError) {
  EXPECT_EQ(CallWithDeadline("/sound", [] { return 7; }), 7);
  EXPECT_TRUE(FailsWith(ErrorKind::kIo, {"no"}, [] {
    CallWithDeadline("/sound", []() -> int { Fail(ErrorKind::kIo, "no"); });
  }));
  EXPECT_EQ(CallWithDeadline("/sound", [] { return 8; }), 8);
}

TEST(CallWithDeadline, AHungFolderFailsAtOnceUntilItAnswers) {
  const auto gate = std::make_shared<Gate>();
  const auto call = [gate] {
    gate->Pass();
    return 1;
  };
  gate->Shut();
  EXPECT_FALSE(CallWithDeadline("/hung", call, Deadline(0.1)));
  EXPECT_FALSE(CallWithDeadline("/hung", call));
  EXPECT_TRUE(Eventually([&] { return gate->held() == 1; }));
  EXPECT_EQ(CallWithDeadline("/sound", [] { return 2; }), 2);
  gate->Open();
  EXPECT_TRUE(Eventually([] { return !IsHung("/hung"); }));
  EXPECT_EQ(CallWithDeadline("/hung", call), 1);
}

TEST(Watchdog, NamesACallForAsLongAsItBlocks) {
  const Watchdog watchdog(Deadline(0.1));
  const std::filesystem::path path = "/mnt/x";
  {
    const BlockingCall call("read", path);
    ASSERT_TRUE(Eventually([] { return !ListStalls().empty(); }));
    EXPECT_THAT(ListStalls(), ElementsAre("to read /mnt/x"));
  }
  EXPECT_THAT(ListStalls(), testing::IsEmpty());
}

TEST(Watchdog, NamesACallThatNothingMarks) {
  if (!std::ifstream("/proc/self/syscall")) GTEST_SKIP() << "the system does not tell of calls";
  const TempFolder folder;
  const std::filesystem::path pipe = folder / "pipe";
  ASSERT_EQ(mkfifo(pipe.c_str(), 0600), 0);
  const Watchdog watchdog(Deadline(0.1));
  std::thread opener([&] { EXPECT_TRUE(std::ifstream(pipe)); });
  EXPECT_TRUE(Eventually([] { return !ListStalls().empty(); }));
  EXPECT_THAT(ListStalls(), ElementsAre("to open " + pipe.string()));
  EXPECT_TRUE(std::ofstream(pipe));
  opener.join();
  EXPECT_TRUE(Eventually([] { return ListStalls().empty(); }));
}

[[noreturn]] void BlockAfterRequestToStop(bool is_marked) {
  const Watchdog watchdog(Deadline(1));
  std::optional<Stall> stall;
  if (is_marked) stall.emplace("to read x", "check it");
  RequestStop(42);
  sleep(60);
  _exit(1);
}

TEST(Watchdog, EndsAProcessThatCannotStop) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  EXPECT_EXIT(BlockAfterRequestToStop(true), ExitedWithCode(42), "without waiting to read x");
  EXPECT_EXIT(BlockAfterRequestToStop(false), ExitedWithCode(42), "nothing has moved");
}

TEST(Watchdog, LeavesAProcessThatWorksOnItsEnd) {
  const Watchdog watchdog(Deadline(0.5));
  RequestStop(42);
  for (const Stopwatch busy; busy.seconds() < 1.2;) continue;
  WithdrawStop();
}

TEST(LockWait, IsNamedAndCanBeStoppedAndLeavesNoLockBehind) {
  const TempFolder folder;
  const auto take = [&] { File::OpenToLock(folder / "lock").Lock(); };
  std::optional<File> holder(File::OpenToLock(folder / "lock"));
  holder->Lock();
  std::future<void> stopped = std::async(std::launch::async, take);
  EXPECT_TRUE(Eventually([] { return !ListStalls().empty(); }));
  EXPECT_THAT(ListStalls(), ElementsAre("for the lock " + (folder / "lock").string()));
  RequestStop(1);
  EXPECT_TRUE(FailsWith(ErrorKind::kCancelled, {}, [&] { stopped.get(); }));
  WithdrawStop();

  std::future<void> patient = std::async(std::launch::async, take);
  holder.reset();
  patient.get();
  EXPECT_TRUE(Eventually([&] { return File::OpenToLock(folder / "lock").TryToLock(); }));
}

}  // namespace
}  // namespace deltafin::io
