#include "measure/drive_benchmark.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "base/memory_pool.h"
#include "base/stopwatch.h"
#include "io/checksum/checksum.h"
#include "io/disk/drive_sampler.h"
#include "io/disk/paced_disk.h"
#include "io/disk/read_rate.h"
#include "io/reader/reader.h"
#include "store/drives/placement.h"

namespace deltafin::measure {
namespace {

constexpr size_t kLayerBytes = kBenchmarkExpertsPerLayer * kBenchmarkExpertBytes;
static_assert(kBenchmarkExpertBytes % io::kBlockBytes == 0);

constexpr double kRungSeconds = 2;
// A rung that needs more layers cycles through this many, more than a drive's cache holds.
constexpr double kMostDistinctLayers = 8;

using Layer = std::vector<std::vector<io::BlockRead>>;  // The reads of each expert.

class Ladder {
 public:
  Ladder(const io::FileTable& table, std::span<const double> pace_gb_s)
      : timed_(table, io::MakePacedDisk(io::OpenUncached(table), table, pace_gb_s)),
        unpaced_(table, io::OpenUncached(table)),
        pace_gb_s_(io::PaceOfEachDrive(pace_gb_s, table.drives.size())) {
    for (size_t drive = 0; drive < table.drives.size(); ++drive) {
      samplers_.emplace_back(table, drive);
    }
  }

  DriveSpeed MeasureAlone(size_t drive) {
    DriveSpeed speed = {timed_.table().drives[drive], samplers_[drive].bytes(),
                        io::MeasureReadRate(timed_, drive)};
    if (pace_gb_s_[drive] != io::kUnpaced) speed.pace_gb_s = pace_gb_s_[drive];
    return speed;
  }

  LadderRung MeasureTogether(std::span<const size_t> drives, std::span<const DriveSpeed> speeds) {
    LadderRung rung = {.drives = drives.size()};
    std::vector<store::DriveSpace> spaces;
    for (const size_t drive : drives) {
      spaces.push_back({speeds[drive].folder, speeds[drive].gb_s()});
      rung.summed_gb_s += speeds[drive].gb_s();
    }
    const std::vector<store::DriveShare> shares =
        store::ShareAmongDrives(spaces, kBenchmarkExpertBytes, 0);
    const double wanted = std::ceil(kRungSeconds * rung.summed_gb_s * 1e9 / kLayerBytes);
    std::vector<Layer> layers(static_cast<size_t>(std::min(wanted, kMostDistinctLayers)));
    for (Layer& layer : layers) layer = PickLayer(drives, shares);

    const Stopwatch clock;
    size_t done = 0;
    while (clock.seconds() < kRungSeconds) Read(timed_, layers[done++ % layers.size()]);
    rung.gb_s = done * kLayerBytes / clock.seconds() / 1e9;
    return rung;
  }

  double checksum_gb_s() const { return checksum_gb_s_; }

 private:
  // Reads the layer once, to learn the checksums that the timed reads must match.
  Layer PickLayer(std::span<const size_t> drives, std::span<const store::DriveShare> shares) {
    Layer layer(kBenchmarkExpertsPerLayer);
    for (size_t expert = 0; expert < layer.size(); ++expert) {
      layer[expert] = PickExpert(drives, shares, expert * kBenchmarkExpertBytes);
    }
    Read(unpaced_, layer);
    const Stopwatch clock;
    for (std::vector<io::BlockRead>& expert : layer) {
      for (io::BlockRead& read : expert) {
        read.checksum = io::Checksum({buffer_.data() + read.buffer_offset, read.from.bytes});
      }
    }
    checksum_gb_s_ = std::max(checksum_gb_s_, kLayerBytes / clock.seconds() / 1e9);
    return layer;
  }

  std::vector<io::BlockRead> PickExpert(std::span<const size_t> drives,
                                        std::span<const store::DriveShare> shares,
                                        size_t buffer_offset) {
    std::vector<io::BlockRead> reads;
    double share_so_far = 0;
    size_t start = 0;
    for (size_t i = 0; i < drives.size(); ++i) {
      share_so_far += shares[i].share;
      const size_t end =
          std::llround(share_so_far * kBenchmarkExpertBytes / io::kBlockBytes) * io::kBlockBytes;
      std::ranges::move(samplers_[drives[i]].Pick(end - start, buffer_offset + start),
                        std::back_inserter(reads));
      start = end;
    }
    return reads;
  }

  // As in a pass, no read of the next layer is known until this one has landed.
  void Read(io::Reader& reader, const Layer& layer) {
    std::vector<std::future<void>> outcomes;
    outcomes.reserve(layer.size());
    for (const std::vector<io::BlockRead>& expert : layer) {
      outcomes.push_back(reader.Start(expert, buffer_.data(), io::Urgency::kNeeded).outcome);
    }
    for (std::future<void>& outcome : outcomes) outcome.get();
  }

  // After an error the readers wait for their jobs, so the buffer must outlive them.
  MemoryPool pool_{"--ram", SIZE_MAX, MakePageAllocator()};
  Buffer buffer_ = pool_.Allocate(kLayerBytes, "a layer's experts");
  io::Reader timed_;
  io::Reader unpaced_;
  std::vector<double> pace_gb_s_;
  std::vector<io::DriveSampler> samplers_;
  double checksum_gb_s_ = 0;
};

}  // namespace

DriveReport BenchmarkDrives(const io::FileTable& table, std::span<const double> pace_gb_s,
                            const std::function<void(double)>& progress) {
  constexpr double kShareOfMeasuringAlone = 0.15;
  const size_t count = table.drives.size();
  Ladder ladder(table, pace_gb_s);
  DriveReport report;
  for (size_t drive = 0; drive < count; ++drive) {
    report.drives.push_back(ladder.MeasureAlone(drive));
    progress(kShareOfMeasuringAlone * (drive + 1) / count);
  }

  std::vector<size_t> fastest_first(count);
  std::iota(fastest_first.begin(), fastest_first.end(), 0);
  std::ranges::sort(fastest_first, std::greater(),
                    [&](size_t drive) { return report.drives[drive].gb_s(); });
  for (size_t used = 1; used <= count; ++used) {
    report.ladder.push_back(ladder.MeasureTogether({fastest_first.data(), used}, report.drives));
    progress(kShareOfMeasuringAlone + (1 - kShareOfMeasuringAlone) * used / count);
  }
  report.checksum_gb_s = ladder.checksum_gb_s();
  return report;
}

}  // namespace deltafin::measure
