#pragma once

#include <gtest/gtest.h>

#include <string>
#include <vector>

#include "base/memory_pool.h"
#include "base/sizes.h"
#include "io/reader/reader.h"
#include "support/files.h"

namespace deltafin::io {

// Three drives with a file each. Every file has all of the stripes, in another order, so a read may
// name as many copies as a test wants.
class DriveRig : public testing::Test {
 protected:
  static constexpr size_t kDrives = 3;
  static constexpr size_t kStripes = 96;
  static constexpr size_t kStripeRoom = 8 * kBlockBytes;

  DriveRig();

  // The first replica is on drive `stripe % kDrives`, and the others are on the next drives.
  BlockRead ReadOf(size_t stripe, size_t copies) const;
  // Reads every stripe into a fresh buffer, a few to a request. Throws the first error.
  void ReadAll(Reader& reader, size_t copies);
  testing::AssertionResult BufferIsRight() const;
  // Flips a bit in the file of one drive.
  void Damage(size_t stripe, size_t drive) const;

  std::string FileOn(size_t drive) const { return table.files[drive].path.string(); }
  std::string DriveAt(size_t drive) const { return "drive at " + table.drives[drive].string(); }

  TempFolder folder;
  FileTable table = {.remedy = "run the doctor"};
  std::vector<std::string> stripes;
  MemoryPool pool{"--ram", kGiB, MakePageAllocator()};
  Buffer buffer = pool.Allocate(kStripes * kStripeRoom, "a test");

 private:
  static uint64_t OffsetOf(size_t stripe, size_t drive) {
    return (stripe + 7 * drive) % kStripes * kStripeRoom;
  }
};

}  // namespace deltafin::io
