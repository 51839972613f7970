#include <gmock/gmock.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <cstring>

#include "base/random.h"
#include "io/drive_rig.h"
#include "io/files/file.h"
#include "io/waiting.h"
#include "io/watchdog/watchdog.h"
#include "support/errors.h"

namespace deltafin::io {
namespace {

namespace fs = std::filesystem;
using namespace std::chrono_literals;

// The calls that hang share it, since they outlive a test's reader.
struct Afflictions {
  std::array<Gate, 3> drives;
  Gate one_place;  // For the reads of `stuck_offset` on the first drive.
  std::atomic<uint64_t> stuck_offset = UINT64_MAX;
  std::atomic<int> delay_ms = 0;  // For each read in turn.
  std::mutex turn;
  std::atomic<size_t> calls_under_way = 0;
};

class AfflictedDisk final : public Disk {
 public:
  AfflictedDisk(const FileTable& table, std::shared_ptr<Afflictions> afflictions)
      : disk_(OpenUncached(table)), afflictions_(std::move(afflictions)) {}

  ptrdiff_t ReadSome(size_t file, uint64_t offset, std::span<std::byte> into) override {
    ++afflictions_->calls_under_way;
    afflictions_->drives[file].Pass();
    if (file == 0 && offset == afflictions_->stuck_offset) afflictions_->one_place.Pass();
    if (const int delay_ms = afflictions_->delay_ms; delay_ms > 0) {
      const std::scoped_lock lock(afflictions_->turn);
      std::this_thread::sleep_for(std::chrono::milliseconds(delay_ms));
    }
    const ptrdiff_t got = disk_->ReadSome(file, offset, into);
    --afflictions_->calls_under_way;
    return got;
  }

  DriveProbe Probe(size_t drive, bool is_down) override {
    afflictions_->drives[drive].Pass();
    return disk_->Probe(drive, is_down);
  }

 private:
  std::unique_ptr<Disk> disk_;
  std::shared_ptr<Afflictions> afflictions_;
};

class FailingDrives : public DriveRig {
 protected:
  void TearDown() override {
    Heal();
    reader.reset();
  }

  void Open(double deadline_s = 0.4) {
    reader = std::make_unique<Reader>(table, std::make_unique<AfflictedDisk>(table, afflictions),
                                      Deadline(deadline_s));
  }
  void Heal() {
    for (Gate& gate : afflictions->drives) gate.Open();
    afflictions->one_place.Open();
  }
  bool Becomes(size_t drive, DriveState state) {
    return Eventually([&] { return reader->Use()[drive].state == state; });
  }
  Health health() const { return JudgeHealth(reader->Use()); }
  void ExpectAllRight(size_t copies) {
    ReadAll(*reader, copies);
    EXPECT_TRUE(BufferIsRight());
  }
  std::future<void> StartRead(size_t stripe, size_t copies) {
    const BlockRead read = ReadOf(stripe, copies);
    return reader->Start({&read, 1}, buffer.data(), Urgency::kNeeded).outcome;
  }

  std::shared_ptr<Afflictions> afflictions = std::make_shared<Afflictions>();
  std::unique_ptr<Reader> reader;
};

TEST_F(FailingDrives, CopiesServeAndAnAbandonedReadLeavesTheBufferAlone) {
  table.redundant_drives = {0, 1, 2};
  Open();
  afflictions->drives[0].Shut();
  ExpectAllRight(2);
  EXPECT_EQ(reader->Use()[0].state, DriveState::kHung);
  EXPECT_EQ(health(), Health::kDegraded);
  EXPECT_TRUE(IsHung(table.drives[0]));

  ASSERT_GT(afflictions->calls_under_way, 0);
  std::memset(buffer.data(), 0x5A, buffer.size());
  Heal();
  ASSERT_TRUE(Eventually([&] { return afflictions->calls_under_way == 0; }));
  ASSERT_TRUE(Becomes(0, DriveState::kOk));
  EXPECT_EQ(std::count(buffer.data(), buffer.data() + buffer.size(), std::byte{0x5A}),
            buffer.size());
  EXPECT_FALSE(IsHung(table.drives[0]));

  afflictions->drives[1].Shut();
  ExpectAllRight(2);
  EXPECT_GT(reader->Use()[0].bytes, 0);
}

TEST_F(FailingDrives, AReaderEndsAlthoughItsAbandonedReadsDoNot) {
  Open();
  afflictions->drives[2].Shut();
  ExpectAllRight(2);
  reader.reset();
  EXPECT_GT(afflictions->drives[2].held(), 0);
  Heal();
  EXPECT_TRUE(Eventually([&] { return afflictions.use_count() == 1; }));
}

TEST_F(FailingDrives, AReadWithoutACopyIsNamedAndWaitedFor) {
  Open();
  afflictions->drives[1].Shut();
  std::future<void> outcome = StartRead(1, 1);
  ASSERT_TRUE(Eventually([&] { return reader->Use()[1].is_awaited; }));
  EXPECT_THAT(ListStalls(), testing::ElementsAre("to read " + FileOn(1)));
  EXPECT_EQ(health(), Health::kUnavailable);
  EXPECT_EQ(outcome.wait_for(0s), std::future_status::timeout);
  Heal();
  outcome.get();
  EXPECT_TRUE(Eventually([&] { return health() == Health::kOk; }));
  EXPECT_THAT(ListStalls(), testing::IsEmpty());
}

TEST_F(FailingDrives, WhenEveryCopyHangsTheFirstToRecoverServes) {
  for (const size_t recovering : {0, 1}) {
    Open();
    for (const size_t drive : {0, 1}) afflictions->drives[drive].Shut();
    std::future<void> outcome = StartRead(0, 2);
    ASSERT_TRUE(Eventually([&] { return !ListStalls().empty(); }));
    afflictions->drives[recovering].Open();
    outcome.get();
    EXPECT_EQ(std::memcmp(buffer.data(), stripes[0].data(), stripes[0].size()), 0);
    Heal();
    for (const size_t drive : {0, 1}) ASSERT_TRUE(Becomes(drive, DriveState::kOk));
  }
}

TEST_F(FailingDrives, OnePlaceThatHangsKeepsItsDriveOut) {
  Open();
  afflictions->stuck_offset = ReadOf(0, 1).from.offset;
  afflictions->one_place.Shut();
  std::future<void> outcome = StartRead(0, 2);
  ASSERT_TRUE(Eventually([&] { return afflictions->one_place.held() == 1; }));
  // The drive never falls silent meanwhile.
  while (outcome.wait_for(0s) == std::future_status::timeout) StartRead(3, 1).get();
  outcome.get();
  ASSERT_TRUE(Eventually([&] { return afflictions->one_place.held() >= 3; }));  // And two retests.
  EXPECT_EQ(reader->Use()[0].state, DriveState::kHung);
  Heal();
  EXPECT_TRUE(Becomes(0, DriveState::kOk));
}

TEST_F(FailingDrives, ASlowDriveIsNotHung) {
  Open(1);
  afflictions->delay_ms = 200;  // The last of eight takes longer than the deadline.
  std::vector<BlockRead> reads(Reader::kReadsPerDrive);
  for (size_t i = 0; i < reads.size(); ++i) reads[i] = ReadOf(i * kDrives, 1);
  testing::internal::CaptureStderr();
  reader->ReadNow(reads, buffer.data());
  EXPECT_EQ(testing::internal::GetCapturedStderr(), "");
}

TEST_F(FailingDrives, TimeSpentSuspendedCondemnsNoDrive) {
  Open(2);
  afflictions->drives[0].Shut();
  testing::internal::CaptureStderr();
  std::future<void> outcome = StartRead(0, 2);
  const std::string script = "kill -STOP $PPID; sleep 2.5; kill -CONT $PPID";
  EXPECT_EQ(std::system(script.c_str()), 0);  // NOLINT(bugprone-command-processor)
  std::this_thread::sleep_for(200ms);
  Heal();
  outcome.get();
  EXPECT_EQ(testing::internal::GetCapturedStderr(), "");
}

TEST_F(FailingDrives, AnIdleDriveIsFoundHungAndFoundBack) {
  Open();
  afflictions->drives[2].Shut();
  EXPECT_TRUE(Becomes(2, DriveState::kHung));
  EXPECT_EQ(health(), Health::kUnavailable);
  Heal();
  EXPECT_TRUE(Eventually([&] { return health() == Health::kOk; }));
}

TEST_F(FailingDrives, ADroppedDriveReturnsOnlyWhenItReadsRight) {
  const std::string sound = Slurp(FileOn(0));
  Spit(FileOn(0), std::string(sound.size(), '\0'));
  Open();
  ASSERT_TRUE(Eventually([&] {
    ExpectAllRight(2);
    return reader->Use()[0].state == DriveState::kFailing;
  }));
  std::this_thread::sleep_for(500ms);  // Three probes.
  EXPECT_EQ(reader->Use()[0].state, DriveState::kFailing);
  Spit(FileOn(0), sound);
  EXPECT_TRUE(Becomes(0, DriveState::kOk));
}

TEST_F(FailingDrives, AMissingDriveIsTakenWhereItAppears) {
  const fs::path elsewhere = folder / "elsewhere";
  fs::rename(table.drives[1], folder / "away");
  table.files[1].is_lost = true;
  table.find_files = [files = elsewhere / "files"](size_t /*drive*/) {
    return fs::exists(files) ? std::optional(files) : std::nullopt;
  };
  Open();
  EXPECT_EQ(reader->Use()[1].state, DriveState::kMissing);
  EXPECT_TRUE(FailsWith(ErrorKind::kNotFound, {"missing"}, [&] { ReadAll(*reader, 1); }));
  MakeFolder(elsewhere);
  fs::rename(folder / "away", elsewhere / "files");
  ASSERT_TRUE(Becomes(1, DriveState::kOk));
  EXPECT_EQ(reader->Use()[1].path, elsewhere.string());
  ExpectAllRight(1);
}

TEST_F(FailingDrives, DrivesThatHangAtRandomNeverSpoilABuffer) {
  Open(0.1);
  RandomStream random(5, 0);
  for (int round = 0; round < 24; ++round) {
    SCOPED_TRACE(round);
    const size_t drive = random.NextBits() % kDrives;
    const std::chrono::milliseconds hang(random.NextBits() % 250);
    afflictions->drives[drive].Shut();
    std::thread healer([&] {
      std::this_thread::sleep_for(hang);
      afflictions->drives[drive].Open();
    });
    for (int pass = 0; pass < 3; ++pass) ExpectAllRight(1 + random.NextBits() % kDrives);
    healer.join();
  }
  EXPECT_TRUE(Eventually([&] { return health() == Health::kOk; }));
}

TEST(JudgeHealth, CopiesDecideWhetherTheModelIsWithinReach) {
  const DriveUse sound = {.is_redundant = true};
  const DriveUse gone = {.state = DriveState::kMissing, .is_redundant = true};
  const auto judge = [](const std::vector<DriveUse>& drives) { return JudgeHealth(drives); };
  EXPECT_EQ(judge({sound, {}}), Health::kOk);
  EXPECT_EQ(judge({sound, gone}), Health::kDegraded);
  EXPECT_EQ(judge({sound, {.lost_files = 1}}), Health::kDegraded);
  EXPECT_EQ(judge({gone, gone}), Health::kUnavailable);
  EXPECT_EQ(judge({sound, {.state = DriveState::kFailing}}), Health::kUnavailable);
}

}  // namespace
}  // namespace deltafin::io
