#include <gmock/gmock.h>

#include <algorithm>
#include <cerrno>
#include <functional>

#include "io/drive_rig.h"
#include "io/files/file.h"
#include "support/errors.h"
#include "support/faulty_disk.h"

namespace deltafin::io {
namespace {

using testing::AllOf;
using testing::HasSubstr;

constexpr uint64_t kSeeds = 20;

class ReaderFaults : public DriveRig {
 protected:
  // Gives `use` a reader on the faulty disk, and returns the notices of its whole life.
  std::string WithReader(DiskFaults& faults, const std::function<void(Reader&)>& use) {
    testing::internal::CaptureStderr();
    EXPECT_NO_THROW({
      Reader reader(table, MakeFaultyDisk(OpenUncached(table), faults));
      use(reader);
    });
    return testing::internal::GetCapturedStderr();
  }

  void ExpectAllRight(Reader& reader, size_t copies) {
    ReadAll(reader, copies);
    EXPECT_TRUE(BufferIsRight());
  }

  // How many of the stripes a drive is asked for depends on timing.
  void ReadUntilDropped(Reader& reader, size_t drive) {
    for (int round = 0; round < 1000 && reader.Use()[drive].state == DriveState::kOk; ++round) {
      ExpectAllRight(reader, 2);
    }
    EXPECT_EQ(reader.Use()[drive].state, DriveState::kFailing);
  }

  DiskFaults no_faults;
};

size_t CountLines(const std::string& text) { return std::ranges::count(text, '\n'); }

TEST_F(ReaderFaults, SoundDrivesReadEachStripeOnceAndSayNothing) {
  EXPECT_EQ(WithReader(no_faults, [&](Reader& reader) { ExpectAllRight(reader, kDrives); }), "");
  EXPECT_EQ(no_faults.reads.size(), kStripes);
}

TEST_F(ReaderFaults, ShortAndLateReadsAreNoFaults) {
  for (uint64_t seed = 0; seed < kSeeds; ++seed) {
    SCOPED_TRACE(seed);
    DiskFaults faults = {.seed = seed, .short_read_rate = 0.5, .late_read_rate = 0.1};
    EXPECT_EQ(WithReader(faults, [&](Reader& reader) { ExpectAllRight(reader, 1); }), "");
    EXPECT_GT(faults.reads.size(), kStripes);
  }
}

TEST_F(ReaderFaults, PassingFaultsOfEachKindAreOvercomeWithoutACopy) {
  for (const auto rate : {&DiskFaults::failed_read_rate, &DiskFaults::flipped_bit_rate,
                          &DiskFaults::zeroed_read_rate}) {
    for (uint64_t seed = 0; seed < kSeeds; ++seed) {
      SCOPED_TRACE(seed);
      DiskFaults faults = {.seed = seed, .short_read_rate = 0.3, .most_spoiled_reads_per_place = 2};
      faults.*rate = 0.3;
      const std::string notices =
          WithReader(faults, [&](Reader& reader) { ExpectAllRight(reader, 1); });
      EXPECT_THAT(notices, HasSubstr("a later try succeeded"));
      EXPECT_LE(CountLines(notices), kDrives);
    }
  }
}

TEST_F(ReaderFaults, AnyMixOfFaultsGivesTheRightBytesOrAnError) {
  size_t errors = 0;
  constexpr uint64_t kRuns = 6 * kSeeds;
  for (uint64_t seed = 0; seed < kRuns; ++seed) {
    SCOPED_TRACE(seed);
    const double rate = 0.02 * (1 + seed % 10);
    DiskFaults faults = {.seed = seed,
                         .short_read_rate = 0.2,
                         .late_read_rate = 0.02,
                         .failed_read_rate = rate,
                         .flipped_bit_rate = rate,
                         .zeroed_read_rate = rate};
    WithReader(faults, [&](Reader& reader) {
      try {
        ExpectAllRight(reader, 1 + seed % kDrives);
      } catch (const Error& error) {
        ++errors;
        EXPECT_THAT(error.what(),
                    AllOf(HasSubstr("data at byte"), HasSubstr("drive at"), HasSubstr("doctor")));
      }
    });
  }
  EXPECT_GT(errors, 0);
  EXPECT_LT(errors, kRuns);
}

TEST_F(ReaderFaults, ADamagedStripeComesFromItsCopy) {
  Damage(0, 0);
  const BlockRead read = ReadOf(0, 2);
  const std::string notices = WithReader(no_faults, [&](Reader& reader) {
    reader.ReadNow({&read, 1}, buffer.data());  // Of two idle drives, the first is chosen.
    EXPECT_EQ(reader.Use()[0].faults, 3);
    EXPECT_EQ(reader.Use()[1].bytes, read.from.bytes);
    ExpectAllRight(reader, 2);
    EXPECT_EQ(reader.Use()[0].state, DriveState::kOk);
  });
  EXPECT_THAT(notices, AllOf(HasSubstr(FileOn(0)), HasSubstr("checksum"),
                             HasSubstr("using the copy"), HasSubstr("run the doctor")));
  EXPECT_EQ(CountLines(notices), 1);
}

TEST_F(ReaderFaults, WithEveryCopyDamagedTheErrorNamesEach) {
  Damage(4, 1);
  Damage(4, 2);
  WithReader(no_faults, [&](Reader& reader) {
    EXPECT_TRUE(FailsWith(
        ErrorKind::kCorrupt,
        {FileOn(1), DriveAt(1), FileOn(2), DriveAt(2), "their checksum", "run the doctor"},
        [&] { ReadAll(reader, 2); }));
    ExpectAllRight(reader, kDrives);
  });
}

TEST_F(ReaderFaults, AVanishedDriveIsDroppedWithOneNotice) {
  for (uint64_t seed = 0; seed < kSeeds; ++seed) {
    SCOPED_TRACE(seed);
    const size_t gone = seed % kDrives;
    DiskFaults faults = {.seed = seed, .late_read_rate = 0.1};
    faults.ConfineTo(table, gone);
    faults.reads_until_failure = static_cast<int>(seed);
    const std::string notices = WithReader(faults, [&](Reader& reader) {
      ReadUntilDropped(reader, gone);
      const size_t faults_when_dropped = reader.Use()[gone].faults;
      ExpectAllRight(reader, 2);
      EXPECT_EQ(reader.Use()[gone].faults, faults_when_dropped);
      for (size_t drive = 0; drive < kDrives; ++drive) {
        EXPECT_EQ(reader.Use()[drive].state != DriveState::kOk, drive == gone);
      }
    });
    EXPECT_THAT(notices, AllOf(HasSubstr(DriveAt(gone) + " keeps failing"), HasSubstr("dropped")));
    EXPECT_EQ(notices.find("dropped"), notices.rfind("dropped"));
  }
}

TEST_F(ReaderFaults, ADriveThatGivesOnlyZerosIsDroppedYetTriedForWhatItAloneHas) {
  std::filesystem::copy_file(FileOn(0), folder / "sound");
  const size_t bytes = std::filesystem::file_size(FileOn(0));
  Spit(FileOn(0), std::string(bytes, '\0'));
  const std::string notices = WithReader(no_faults, [&](Reader& reader) {
    ReadUntilDropped(reader, 0);
    Spit(FileOn(0), Slurp(folder / "sound"));
    ExpectAllRight(reader, 1);
  });
  EXPECT_THAT(notices, AllOf(HasSubstr("dropped"), HasSubstr("checksum")));
}

TEST_F(ReaderFaults, AVanishedDriveWithTheOnlyCopyIsNamedAndMayReturn) {
  DiskFaults faults;
  faults.ConfineTo(table, 2);
  faults.reads_until_failure = 10;
  WithReader(faults, [&](Reader& reader) {
    EXPECT_TRUE(
        FailsWith(ErrorKind::kIo,
                  {FileOn(2), DriveAt(2), DescribeErrno(EIO), "check the drive", "run the doctor"},
                  [&] { ReadAll(reader, 1); }));
    faults.reads_until_failure = DiskFaults::kNever;
    ExpectAllRight(reader, 1);
  });
}

TEST_F(ReaderFaults, ALostFileIsNeitherOpenedNorRead) {
  std::filesystem::remove_all(table.drives[1]);
  table.files[1].is_lost = true;
  const std::string notices = WithReader(no_faults, [&](Reader& reader) {
    ExpectAllRight(reader, 2);
    EXPECT_TRUE(FailsWith(ErrorKind::kNotFound, {FileOn(1), DriveAt(1), "missing", "the doctor"},
                          [&] { ReadAll(reader, 1); }));
    EXPECT_EQ(reader.Use()[1].faults, 0);
  });
  EXPECT_EQ(notices, "");
}

TEST_F(ReaderFaults, AnOpenedFileOutlivesItsName) {
  table.files[0].opened = std::make_shared<File>(File::OpenToRead(FileOn(0)));
  std::filesystem::remove(FileOn(0));
  Spit(FileOn(0), "another file");
  EXPECT_EQ(WithReader(no_faults, [&](Reader& reader) { ExpectAllRight(reader, 1); }), "");
}

}  // namespace
}  // namespace deltafin::io
