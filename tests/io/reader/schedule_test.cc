// The schedule on simulated drives and a simulated clock.

#include "io/reader/schedule.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <map>
#include <numeric>

#include "base/sizes.h"

namespace deltafin::io {
namespace {

std::vector<Chunk> ChunksOn(const std::vector<size_t>& drives, size_t count,
                            Urgency urgency = Urgency::kNeeded) {
  Chunk chunk = {.urgency = urgency, .bytes = kMiB};
  for (const size_t drive : drives) chunk.replicas.push_back({.file = drive, .drive = drive});
  return {count, chunk};
}

size_t TakeAll(Schedule& schedule, size_t drive) {
  size_t count = 0;
  while (schedule.Take(drive, 0)) ++count;
  return count;
}

struct Simulation {
  // Reads the chunks, and returns the share of the summed rate that they reached.
  double Run(const std::vector<Chunk>& chunks) {
    const double start_s = now_s;
    std::vector<double> free_at_s(gb_s.size());
    std::multimap<double, Chunk> in_flight;
    bytes.assign(gb_s.size(), 0);
    schedule.Add(chunks, now_s);
    while (true) {
      for (size_t drive = 0; drive < gb_s.size(); ++drive) {
        while (std::optional<Chunk> chunk = schedule.Take(drive, now_s)) {
          free_at_s[drive] = std::max(free_at_s[drive], now_s) + chunk->bytes / gb_s[drive] / 1e9;
          bytes[drive] += chunk->bytes;
          in_flight.emplace(free_at_s[drive] + 0.15e-3, std::move(*chunk));
        }
      }
      if (in_flight.empty()) break;
      const auto completed = in_flight.extract(in_flight.begin());
      now_s = completed.key();
      schedule.Complete(completed.mapped(), now_s);
    }
    EXPECT_EQ(std::reduce(bytes.begin(), bytes.end()), chunks.size() * kMiB);
    return chunks.size() * kMiB / (now_s - start_s) / 1e9 / std::reduce(gb_s.begin(), gb_s.end());
  }

  std::vector<double> gb_s = {13.6, 7.1, 7.1, 5.7};
  Schedule schedule{gb_s.size()};
  double now_s = 0;
  std::vector<size_t> bytes;
};

std::vector<Chunk> MirroredLayer() { return ChunksOn({0, 1, 2, 3}, 268); }

TEST(Schedule, MirrorsShareALayerByTheirRatesFromTheStart) {
  Simulation rig;
  for (int layer = 0; layer < 5; ++layer) EXPECT_GT(rig.Run(MirroredLayer()), 0.93) << layer;
  EXPECT_NEAR(rig.schedule.rate(0).BytesPerSecond(rig.now_s), 13.6e9, 0.5e9);
  EXPECT_NEAR(rig.schedule.rate(3).BytesPerSecond(rig.now_s), 5.7e9, 0.25e9);
}

TEST(Schedule, CopiesMakeUpForAThrottledDrive) {
  std::vector<Chunk> layer = ChunksOn({0, 1, 2, 3}, 54);
  const std::vector<size_t> stripes = {87, 45, 45, 37};
  for (size_t drive = 0; drive < stripes.size(); ++drive) {
    for (const Chunk& chunk : ChunksOn({drive}, stripes[drive])) layer.push_back(chunk);
  }
  Simulation rig;
  for (int warm = 0; warm < 20; ++warm) rig.Run(layer);
  rig.gb_s[1] *= 0.8;
  EXPECT_GT(rig.Run(layer), 0.92);
  for (int settle = 0; settle < 200; ++settle) rig.Run(layer);
  EXPECT_GT(rig.Run(layer), 0.95);
}

TEST(Schedule, AMirrorThatRecoversIsUsedAgain) {
  Simulation rig;
  rig.gb_s[0] = 0.001;
  for (int layer = 0; layer < 3; ++layer) rig.Run(MirroredLayer());
  EXPECT_EQ(rig.bytes[0], 0);
  rig.gb_s[0] = 13.6;
  for (int layer = 0; layer < 600; ++layer) rig.Run(MirroredLayer());
  EXPECT_GT(rig.Run(MirroredLayer()), 0.93);
}

TEST(Schedule, NeededReadsGoFirstThenReadAheadThenPrefetches) {
  Schedule schedule(1);
  for (const Urgency urgency : {Urgency::kPrefetch, Urgency::kAhead, Urgency::kNeeded}) {
    schedule.Add(ChunksOn({0}, 1, urgency), 0);
  }
  std::vector<Urgency> order;
  while (const std::optional<Chunk> chunk = schedule.Take(0, 0)) {
    order.push_back(chunk->urgency);
    schedule.Complete(*chunk, 0);
  }
  EXPECT_EQ(order, (std::vector{Urgency::kNeeded, Urgency::kAhead, Urgency::kPrefetch}));
}

// A drive of unknown rate is taken to read 2 MB in a millisecond.
TEST(Schedule, LessUrgentReadsLeaveRoomForNeededOnes) {
  for (const Urgency urgency : {Urgency::kPrefetch, Urgency::kAhead}) {
    Schedule schedule(1);
    schedule.Add(ChunksOn({0}, 50, urgency), 0);
    EXPECT_EQ(TakeAll(schedule, 0), 4);
    schedule.Add(ChunksOn({0}, 50), 0);
    EXPECT_EQ(TakeAll(schedule, 0), 4);
  }
}

TEST(Schedule, BulkReadsFillADriveAndYetGoLast) {
  Schedule schedule(1);
  schedule.Add(ChunksOn({0}, 50, Urgency::kBulk), 0);
  const Chunk first = schedule.Take(0, 0).value_or(Chunk());
  ASSERT_EQ(1 + TakeAll(schedule, 0), Reader::kReadsPerDrive);
  schedule.Add(ChunksOn({0}, 1, Urgency::kAhead), 0);
  schedule.Complete(first, 0);
  EXPECT_EQ(schedule.Take(0, 0).value_or(Chunk()).urgency, Urgency::kAhead);
}

TEST(Schedule, APrefetchTakesOnlyADriveThatIsRunningDry) {
  Schedule schedule(2);
  schedule.Add(ChunksOn({0}, 5), 0);
  schedule.Add(ChunksOn({1}, 1), 0);
  for (const size_t drive : {0, 1}) schedule.Add(ChunksOn({drive}, 50, Urgency::kPrefetch), 0);
  EXPECT_EQ(TakeAll(schedule, 0), 5);
  EXPECT_EQ(TakeAll(schedule, 1), 4);
}

TEST(Schedule, ADroppedDriveKeepsOnlyWhatNoOtherHas) {
  Simulation rig;
  rig.schedule.SetState(0, DriveState::kFailing, 0);
  std::vector<Chunk> layer = MirroredLayer();
  layer.push_back(ChunksOn({0}, 1)[0]);
  rig.Run(layer);
  EXPECT_EQ(rig.bytes[0], kMiB);
}

}  // namespace
}  // namespace deltafin::io
