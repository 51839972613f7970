#include "io/reader/reader.h"

#include <gmock/gmock.h>

#include <condition_variable>
#include <cstring>

#include "base/memory_pool.h"
#include "base/random.h"
#include "base/sizes.h"
#include "base/threads/core_seat.h"
#include "support/errors.h"
#include "support/faulty_disk.h"
#include "support/files.h"

namespace deltafin::io {
namespace {

class Reading : public testing::Test {
 protected:
  Reading() {
    RandomStream random(1, 0);
    for (char& byte : contents) byte = static_cast<char>(random.NextBits());
    Spit(path, contents);
    table = GroupByDrive({&path, 1});
  }

  void ExpectExtents(Reader& reader, const std::vector<Extent>& extents) {
    const ReadPlan plan = PlanReads(extents);
    ASSERT_LE(plan.buffer_bytes, buffer.size());
    reader.ReadNow(plan.reads, buffer.data());
    for (size_t i = 0; i < extents.size(); ++i) {
      EXPECT_EQ(std::memcmp(buffer.data() + plan.offsets[i], &contents[extents[i].offset],
                            extents[i].bytes),
                0);
    }
  }

  TempFolder folder;
  std::filesystem::path path = folder / "weights";
  std::string contents = std::string(9 * kMiB + 123, '\0');
  FileTable table;
  MemoryPool pool{"--ram", kGiB, MakePageAllocator()};
  Buffer buffer = pool.Allocate(10 * kMiB, "a test");
};

TEST(ReadPlan, WidensToBlocksAndMergesThoseThatTouch) {
  const std::vector<Extent> extents = {
      {0, 5000, 100}, {1, 8, 8}, {0, 100, 3000}, {0, 20'000, 5000}};
  const ReadPlan plan = PlanReads(extents);
  EXPECT_EQ(plan.reads.size(), 3);
  EXPECT_THAT(plan.offsets,
              testing::ElementsAre(5000, 5 * 4096 + 8, 100, 2 * 4096 + 20'000 % 4096));
  EXPECT_EQ(plan.buffer_bytes, 6 * 4096);
}

TEST_F(Reading, AnyExtentsArriveWholeThroughShortAndLateReads) {
  DiskFaults faults = {.seed = 3, .short_read_rate = 0.5, .late_read_rate = 0.2};
  Reader reader(table, MakeFaultyDisk(OpenUncached(table), faults));
  ExpectExtents(reader, {{0, 3, contents.size() - 3}});
  RandomStream random(2, 0);
  for (int round = 0; round < 20; ++round) {
    std::vector<Extent> extents(5);
    for (Extent& extent : extents)
      extent = {0, random.NextBits() % kMiB, 1 + random.NextBits() % 200'000};
    ExpectExtents(reader, extents);
  }
}

TEST_F(Reading, APrefetchArrivesWholeThroughShortAndFailedSteps) {
  DiskFaults faults = {
      .short_read_rate = 0.2, .failed_read_rate = 0.1, .most_spoiled_reads_per_place = 1};
  Reader reader(table, MakeFaultyDisk(OpenUncached(table), faults));
  const ReadPlan plan = PlanReads(std::vector<Extent>{{0, 0, contents.size()}});
  reader.Start(plan.reads, buffer.data(), Urgency::kPrefetch).outcome.get();
  EXPECT_EQ(std::memcmp(buffer.data(), contents.data(), contents.size()), 0);
  EXPECT_GT(faults.spoiled_reads, 0);
}

TEST_F(Reading, AFileThatShrinksIsNamed) {
  Reader reader(table, OpenUncached(table));
  std::filesystem::resize_file(path, 8192);
  EXPECT_TRUE(FailsWith(ErrorKind::kCorrupt, {path.string(), "cut short"},
                        [&] { ExpectExtents(reader, {{0, 0, 20'000}}); }));
}

// A file system that refuses an uncached read does so as any does an unaligned one.
TEST_F(Reading, ARefusedUncachedReadIsRepeatedAsAnOrdinaryOne) {
  const std::unique_ptr<Disk> disk = OpenUncached(table);
  ASSERT_EQ(disk->ReadSome(0, 7, {buffer.data() + 1, 50}), 50);
  EXPECT_EQ(std::memcmp(buffer.data() + 1, &contents[7], 50), 0);
}

TEST_F(Reading, ThreadsKeepToTheirSeatsWhileTheCoresHaveALeader) {
  struct CoreCountingDisk : Disk {
    ptrdiff_t ReadSome(size_t /*file*/, uint64_t /*offset*/, std::span<std::byte> into) override {
      cores = ListAllowedCores().size();
      return std::ssize(into);
    }
    std::atomic<size_t> cores = 0;
  };
  auto disk = std::make_unique<CoreCountingDisk>();
  const std::atomic<size_t>& cores = disk->cores;
  Reader reader(table, std::move(disk));
  const size_t all = ListAllowedCores().size();
  for (const double lead_s : {3600, 0}) {
    LeadCores(lead_s);
    for (size_t i = 0; i < 2 * Reader::kReadsPerDrive; ++i) {
      reader.ReadNow(std::vector{BlockRead{{0, 0, kBlockBytes}}}, buffer.data());
      EXPECT_EQ(cores, lead_s > 0 ? std::min<size_t>(all, 1) : all);
    }
  }
}

// GCC 12's std::counting_semaphore can miss a wake-up.
class Semaphore {
 public:
  void Release(size_t count = 1) {
    const std::scoped_lock lock(mutex_);
    count_ += count;
    changed_.notify_all();
  }
  void Acquire() {
    std::unique_lock lock(mutex_);
    changed_.wait(lock, [&] { return count_ > 0; });
    --count_;
  }

 private:
  std::mutex mutex_;
  std::condition_variable changed_;
  size_t count_ = 0;
};

// Holds each read until it is let through, and notes which began last.
class GatedDisk final : public Disk {
 public:
  ptrdiff_t ReadSome(size_t /*file*/, uint64_t offset, std::span<std::byte> into) override {
    last_offset = offset;
    begun.Release();
    gate.Acquire();
    return static_cast<ptrdiff_t>(into.size());
  }
  std::atomic<uint64_t> last_offset = 0;
  Semaphore begun;
  Semaphore gate;
};

class Queueing : public Reading {
 protected:
  // So many reads of one block, which is also their name.
  Reader::Started Start(size_t count, uint64_t block, Urgency urgency) {
    const std::vector<BlockRead> reads(count, {{0, block * kBlockBytes, kBlockBytes}, 0});
    return reader.Start(reads, buffer.data(), urgency);
  }
  void AwaitBegun(size_t count) {
    for (size_t i = 0; i < count; ++i) disk->begun.Acquire();
  }
  // Ends one read, and names the one that then begins.
  uint64_t NextBlock() {
    disk->gate.Release();
    AwaitBegun(1);
    return disk->last_offset / kBlockBytes;
  }
  void OpenGate() { disk->gate.Release(1000); }
  void TearDown() override { OpenGate(); }

  std::unique_ptr<GatedDisk> owned = std::make_unique<GatedDisk>();
  GatedDisk* disk = owned.get();
  Reader reader{table, std::move(owned)};
};

TEST_F(Queueing, NeededReadsOvertakeReadAheadAndPrefetches) {
  Start(Reader::kReadsPerDrive, 0, Urgency::kNeeded);
  AwaitBegun(Reader::kReadsPerDrive);
  Start(1, 3, Urgency::kPrefetch);
  Start(1, 2, Urgency::kAhead);
  Start(1, 1, Urgency::kNeeded);
  EXPECT_EQ(NextBlock(), 1);
}

TEST_F(Queueing, APromotedPrefetchOvertakesReadAhead) {
  Start(Reader::kReadsPerDrive, 0, Urgency::kNeeded);
  AwaitBegun(Reader::kReadsPerDrive);
  Start(1, 2, Urgency::kAhead);
  reader.Promote(Start(1, 3, Urgency::kPrefetch).ticket);
  EXPECT_EQ(NextBlock(), 3);
}

TEST_F(Queueing, CancellingDropsTheReadsThatHaveNotBegun) {
  Reader::Started request = Start(100, 0, Urgency::kNeeded);
  Reader::Started other = Start(1, 1, Urgency::kNeeded);
  AwaitBegun(Reader::kReadsPerDrive);
  reader.Cancel(request.ticket);
  EXPECT_EQ(request.outcome.wait_for(std::chrono::seconds(0)), std::future_status::timeout)
      << "the request ended while its buffer was being written";
  OpenGate();
  EXPECT_TRUE(FailsWith(ErrorKind::kCancelled, {}, [&] { request.outcome.get(); }));
  other.outcome.get();
  EXPECT_EQ(reader.Use()[0].bytes, (Reader::kReadsPerDrive + 1) * kBlockBytes);
}

TEST_F(Queueing, ACancelledPrefetchStopsAfterItsStep) {
  Reader::Started prefetch =
      reader.Start(std::vector{BlockRead{{0, 0, 2 * kMiB}}}, buffer.data(), Urgency::kPrefetch);
  AwaitBegun(1);
  const uint64_t step_bytes = NextBlock() * kBlockBytes;
  reader.Cancel(prefetch.ticket);
  OpenGate();
  EXPECT_TRUE(FailsWith(ErrorKind::kCancelled, {}, [&] { prefetch.outcome.get(); }));
  EXPECT_EQ(reader.Use()[0].bytes, 2 * step_bytes);
  EXPECT_LT(2 * step_bytes, 2 * kMiB);
}

TEST_F(Queueing, APromotedPrefetchReadsItsRestAtOnce) {
  Reader::Started prefetch =
      reader.Start(std::vector{BlockRead{{0, 0, 2 * kMiB}}}, buffer.data(), Urgency::kPrefetch);
  AwaitBegun(1);
  reader.Promote(prefetch.ticket);
  const uint64_t second_block = NextBlock();
  OpenGate();
  prefetch.outcome.get();
  EXPECT_EQ(disk->last_offset, second_block * kBlockBytes);
  EXPECT_EQ(reader.Use()[0].bytes, 2 * kMiB);
}

TEST_F(Queueing, DemandCountsAPromotedPrefetch) {
  // A full drive keeps the prefetch from beginning early, when only a share of it would count.
  Reader::Started needed = Start(Reader::kReadsPerDrive, 0, Urgency::kNeeded);
  AwaitBegun(Reader::kReadsPerDrive);
  Reader::Started prefetch = Start(3, 0, Urgency::kPrefetch);
  reader.Promote(prefetch.ticket);
  OpenGate();
  needed.outcome.get();
  prefetch.outcome.get();
  EXPECT_EQ(reader.Demand().bytes, (Reader::kReadsPerDrive + 3) * kBlockBytes);
}

TEST_F(Queueing, DemandCountsNoPromotedReadAhead) {
  Reader::Started ahead = Start(1, 0, Urgency::kAhead);
  reader.Promote(ahead.ticket);
  OpenGate();
  ahead.outcome.get();
  EXPECT_EQ(reader.Demand().seconds, 0);
  EXPECT_EQ(reader.Demand().bytes, 0);
}

TEST_F(Queueing, DemandCountsOnlyWhatWasNeeded) {
  OpenGate();
  Start(5, 0, Urgency::kPrefetch).outcome.get();
  EXPECT_EQ(reader.Demand().seconds, 0);
  Start(3, 0, Urgency::kNeeded).outcome.get();
  const ReadDemand demand = reader.Demand();
  EXPECT_EQ(demand.bytes, 3 * kBlockBytes);
  EXPECT_GT(demand.seconds, 0);
  Start(5, 0, Urgency::kAhead).outcome.get();
  EXPECT_EQ(reader.Demand().seconds, demand.seconds);
  EXPECT_EQ(reader.Use()[0].bytes, 13 * kBlockBytes);
}

}  // namespace
}  // namespace deltafin::io
