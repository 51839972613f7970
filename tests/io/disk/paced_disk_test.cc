// A busy machine only makes reads slower, so all bounds on time are lower ones.

#include "io/disk/paced_disk.h"

#include <gmock/gmock.h>

#include <thread>

#include "base/stopwatch.h"
#include "io/drive_rig.h"
#include "support/errors.h"

namespace deltafin::io {
namespace {

using testing::ElementsAre;
using Rates = std::vector<double>;

class InstantDisk final : public Disk {
 public:
  ptrdiff_t ReadSome(size_t /*file*/, uint64_t /*offset*/, std::span<std::byte> into) override {
    return std::ssize(into);
  }
};

using Pacing = DriveRig;

TEST_F(Pacing, ReadsInFlightTogetherShareTheirDrivesRate) {
  const Rates pace = {0.04, 0.01, kUnpaced};
  Reader reader(table, MakePacedDisk(OpenUncached(table), table, pace));
  ReadAll(reader, 1);
  EXPECT_TRUE(BufferIsRight());
  for (const size_t drive : {0, 1}) {
    EXPECT_LE(reader.Use()[drive].bytes / reader.Use()[drive].busy_s, pace[drive] * 1e9);
  }
}

TEST_F(Pacing, AnIdleDriveEarnsNoCredit) {
  const auto disk = MakePacedDisk(std::make_unique<InstantDisk>(), table, Rates{0.1});
  disk->ReadSome(0, 0, {buffer.data(), 1});
  std::this_thread::sleep_for(std::chrono::milliseconds(30));
  const Stopwatch clock;
  disk->ReadSome(0, 0, {buffer.data(), 2'000'000});
  EXPECT_GE(clock.seconds(), 0.02);
}

TEST_F(Pacing, EachReadGainsTheLatency) {
  const auto disk = MakePacedDisk(std::make_unique<InstantDisk>(), table, Rates{1000});
  const Stopwatch clock;
  for (int i = 0; i < 100; ++i) disk->ReadSome(0, 0, {buffer.data(), 1});
  EXPECT_GE(clock.seconds(), 100 * 0.15e-3);
}

TEST(Pace, TakesNoRateOrOneForAllOrOneForEach) {
  EXPECT_THAT(PaceOfEachDrive({}, 2), ElementsAre(kUnpaced, kUnpaced));
  EXPECT_THAT(PaceOfEachDrive(Rates{3}, 2), ElementsAre(3, 3));
  EXPECT_THAT(PaceOfEachDrive(Rates{3, 4}, 2), ElementsAre(3, 4));
  EXPECT_TRUE(FailsWith(ErrorKind::kUsage, {"2 rates for 3 drives"},
                        [] { PaceOfEachDrive(Rates{3, 4}, 3); }));
}

}  // namespace
}  // namespace deltafin::io
