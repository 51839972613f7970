#include "io/drive_rig.h"

#include <algorithm>
#include <cstring>
#include <future>

#include "base/random.h"
#include "io/checksum/checksum.h"
#include "io/files/file.h"

namespace deltafin::io {

DriveRig::DriveRig() {
  RandomStream random(1, 0);
  for (size_t i = 0; i < kStripes; ++i) {
    std::string& stripe = stripes.emplace_back(kStripeRoom - random.NextBits() % 9000, '\0');
    for (char& byte : stripe) byte = static_cast<char>(random.NextBits());
  }
  for (size_t drive = 0; drive < kDrives; ++drive) {
    table.drives.push_back(folder / ("ssd" + std::to_string(drive)));
    MakeFolder(table.drives.back());
    table.files.push_back({table.drives.back() / "data", drive});
    const File file = File::Create(table.files.back().path);
    for (size_t i = 0; i < kStripes; ++i) {
      file.Write(OffsetOf(i, drive), std::as_bytes(std::span(stripes[i])));
    }
  }
}

BlockRead DriveRig::ReadOf(size_t stripe, size_t copies) const {
  const size_t primary = stripe % kDrives;
  BlockRead read = {.from = {primary, OffsetOf(stripe, primary), stripes[stripe].size()},
                    .buffer_offset = stripe * kStripeRoom,
                    .checksum = Checksum(stripes[stripe])};
  for (size_t copy = 1; copy < copies; ++copy) {
    const size_t drive = (primary + copy) % kDrives;
    read.copies.push_back({drive, OffsetOf(stripe, drive)});
  }
  return read;
}

void DriveRig::ReadAll(Reader& reader, size_t copies) {
  constexpr size_t kStripesPerJob = 6;
  std::memset(buffer.data(), 0xEE, buffer.size());
  std::vector<std::future<void>> outcomes;
  for (size_t first = 0; first < kStripes; first += kStripesPerJob) {
    std::vector<BlockRead> reads(kStripesPerJob);
    for (size_t i = 0; i < reads.size(); ++i) reads[i] = ReadOf(first + i, copies);
    const auto urgency = static_cast<Urgency>(outcomes.size() % kUrgencies);
    outcomes.push_back(reader.Start(reads, buffer.data(), urgency).outcome);
  }
  for (const std::future<void>& outcome : outcomes) outcome.wait();
  for (std::future<void>& outcome : outcomes) outcome.get();
}

testing::AssertionResult DriveRig::BufferIsRight() const {
  for (size_t i = 0; i < kStripes; ++i) {
    if (std::memcmp(buffer.data() + i * kStripeRoom, stripes[i].data(), stripes[i].size()) != 0) {
      return testing::AssertionFailure() << "stripe " << i << " is wrong";
    }
  }
  return testing::AssertionSuccess();
}

void DriveRig::Damage(size_t stripe, size_t drive) const {
  const std::byte last = static_cast<std::byte>(stripes[stripe].back() ^ 1);
  File::OpenToUpdate(table.files[drive].path)
      .Write(OffsetOf(stripe, drive) + stripes[stripe].size() - 1, {&last, 1});
}

}  // namespace deltafin::io
