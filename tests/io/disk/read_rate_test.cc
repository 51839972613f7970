#include "io/disk/read_rate.h"

#include <gtest/gtest.h>

#include "io/disk/drive_sampler.h"
#include "io/disk/paced_disk.h"
#include "io/drive_rig.h"
#include "support/errors.h"

namespace deltafin::io {
namespace {

TEST(ReadRate, MeasuresAFolderThatIsYetToBeMadeAndLeavesNothing) {
  const TempFolder folder;
  EXPECT_GT(MeasureReadRate(folder / "not/yet/made"), 0);
  EXPECT_TRUE(std::filesystem::is_empty(folder.path()));
}

TEST(ReadRate, SaysHowToStateARateThatItCannotMeasure) {
  const TempFolder folder;
  Spit(folder / "file", "");
  EXPECT_TRUE(FailsWith(ErrorKind::kNotFound, {"is not a folder", "file/store:GBPS"},
                        [&] { MeasureReadRate(folder / "file/store"); }));
}

using Sampling = DriveRig;

TEST_F(Sampling, MeasuresOneDriveOfAReader) {
  const std::vector<double> pace = {kUnpaced, 0.1, kUnpaced};
  Reader reader(table, MakePacedDisk(OpenUncached(table), table, pace));
  const double gb_s = MeasureReadRate(reader, 1);
  EXPECT_GT(gb_s, 0);
  EXPECT_LE(gb_s, pace[1]);
  EXPECT_EQ(reader.Use()[0].bytes + reader.Use()[2].bytes, 0);
}

TEST_F(Sampling, PicksFillTheBufferFromWithinTheDrivesFiles) {
  DriveSampler sampler(table, 2);
  size_t end = kBlockBytes;
  for (const BlockRead& read : sampler.Pick(7 * kMiB, end)) {
    EXPECT_EQ(read.from.file, 2);
    EXPECT_LE(read.from.offset + read.from.bytes, std::filesystem::file_size(FileOn(2)));
    EXPECT_LE(read.from.bytes, 2 * kMiB);
    EXPECT_EQ(read.buffer_offset, end);
    end += read.from.bytes;
  }
  EXPECT_EQ(end, kBlockBytes + 7 * kMiB);
}

TEST_F(Sampling, ALostDriveIsNamed) {
  table.files[1].is_lost = true;
  EXPECT_TRUE(
      FailsWith(ErrorKind::kNotFound, {DriveAt(1), "mounted"}, [&] { DriveSampler(table, 1); }));
}

}  // namespace
}  // namespace deltafin::io
