#include "io/reader/schedule.h"

#include <algorithm>
#include <iterator>
#include <tuple>
#include <utility>

#include "base/sizes.h"

namespace deltafin::io {
namespace {

// How much a drive may have in flight. What it has begun cannot be overtaken, cancelled or moved to
// another drive, so the less urgent the reads, the shorter the window.
struct Window {
  double seconds;  // At the drive's tracked rate.
  size_t least_bytes;
  size_t least_reads;  // A second read hides the latency of the first.
  size_t most_reads;
};
constexpr std::array<Window, kUrgencies> kWindows = {{
    {4e-3, 8 * kMiB, 2, Reader::kReadsPerDrive},  // An NVMe drive needs 8 MiB to reach its rate.
    {2e-3, 0, 2, Reader::kReadsPerDrive * 3 / 4},
    {2e-3, 0, 1, Reader::kReadsPerDrive * 3 / 4},  // In steps, so a quarter of it is under way.
    {4e-3, 8 * kMiB, 2, Reader::kReadsPerDrive},   // But bulk reads need the full rate.
}};

// How far from the back of another drive's queue a free drive looks for work: a layer's worth.
constexpr size_t kStealReach = 64;

}  // namespace

bool Schedule::Drive::HasRoom(Urgency urgency, double now_s) const {
  const size_t rank = static_cast<size_t>(urgency);
  size_t all_reads = 0;
  for (const Lane& each : lanes) all_reads += each.in_flight;
  if (all_reads >= Reader::kReadsPerDrive) return false;

  // Less urgent reads take no room from this one.
  size_t reads = 0;
  size_t bytes = 0;
  for (size_t i = 0; i <= rank; ++i) {
    reads += lanes[i].in_flight;
    bytes += lanes[i].in_flight_bytes;
  }
  const Window& window = kWindows[rank];
  if (reads >= window.most_reads) return false;
  return reads < window.least_reads || bytes < window.least_bytes ||
         bytes < window.seconds * rate.BytesPerSecond(now_s);
}

double Schedule::Drive::SecondsToDeliver(size_t bytes, Urgency urgency, double now_s) const {
  size_t backlog = 0;
  for (size_t i = 0; i < kUrgencies; ++i) {
    backlog += lanes[i].in_flight_bytes;
    if (i <= static_cast<size_t>(urgency)) backlog += lanes[i].waiting_bytes;
  }
  // Without a fresh measurement, a mirror that was slow once would never be used again.
  if (backlog == 0 && rate.IsStale(now_s)) return 0;
  return (backlog + bytes) / rate.BytesPerSecond(now_s);
}

void Schedule::Add(std::vector<Chunk> chunks, double now_s) {
  // Chunks with several replicas go last, to even out what the others leave.
  for (const bool has_choice : {false, true}) {
    for (Chunk& chunk : chunks) {
      if ((chunk.replicas.size() > 1) != has_choice) continue;
      ChooseReplica(chunk, now_s);
      std::deque<Chunk>& queue = Admit(chunk);
      queue.push_back(std::exchange(chunk, {}));
    }
  }
}

void Schedule::Retry(Chunk chunk, double now_s) {
  if (!IsHealthy(chunk.replica())) ChooseReplica(chunk, now_s);
  std::deque<Chunk>& queue = Admit(chunk);
  queue.push_front(std::move(chunk));
}

std::vector<Chunk> Schedule::Withdraw(const Reader::Ticket& request, Urgency urgency) {
  std::vector<Chunk> withdrawn;
  for (Drive& drive : drives_) {
    Lane& lane = drive.lane(urgency);
    for (Chunk& chunk : lane.waiting) {
      if (chunk.request != request) continue;
      lane.waiting_bytes -= chunk.bytes;
      withdrawn.push_back(std::exchange(chunk, {}));
    }
    std::erase_if(lane.waiting, [](const Chunk& chunk) { return chunk.replicas.empty(); });
  }
  return withdrawn;
}

std::optional<Chunk> Schedule::Take(size_t drive, double now_s) {
  for (const Urgency urgency :
       {Urgency::kNeeded, Urgency::kAhead, Urgency::kPrefetch, Urgency::kBulk}) {
    if (!drives_[drive].HasRoom(urgency, now_s)) break;
    Lane& lane = drives_[drive].lane(urgency);
    std::optional<Chunk> chunk;
    if (lane.waiting.empty()) {
      chunk = Steal(drive, urgency, now_s);
      if (!chunk) continue;
    } else {
      chunk = std::move(lane.waiting.front());
      lane.waiting.pop_front();
      lane.waiting_bytes -= chunk->bytes;
    }
    ++lane.in_flight;
    lane.in_flight_bytes += chunk->bytes;
    drives_[drive].rate.Begin(now_s);
    return chunk;
  }
  return std::nullopt;
}

void Schedule::Complete(const Chunk& chunk, double now_s, std::optional<size_t> dropped_at) {
  Drive& drive = drives_[chunk.replica().drive];
  Lane& lane = drive.lane(chunk.urgency);
  --lane.in_flight;
  lane.in_flight_bytes -= chunk.bytes;
  drive.rate.End(dropped_at.value_or(chunk.bytes), now_s);
}

void Schedule::SetState(size_t drive, DriveState state, double now_s) {
  drives_[drive].state = state;
  // A chunk that waits at any drive that is down may have a better replica now.
  for (Drive& each : drives_) {
    if (each.state == DriveState::kOk) continue;
    for (Lane& lane : each.lanes) {
      std::vector<Chunk> chunks(std::make_move_iterator(lane.waiting.begin()),
                                std::make_move_iterator(lane.waiting.end()));
      lane.waiting.clear();
      lane.waiting_bytes = 0;
      Add(std::move(chunks), now_s);
    }
  }
}

bool Schedule::IsHealthy(const Chunk::Replica& replica) const {
  return replica.IsWorthTrying() && state(replica.drive) == DriveState::kOk;
}

void Schedule::ChooseReplica(Chunk& chunk, double now_s) const {
  const auto cost = [&](const Chunk::Replica& replica) {
    const Drive& drive = drives_[replica.drive];
    return std::tuple(!replica.IsWorthTrying(), drive.state,
                      drive.SecondsToDeliver(chunk.bytes, chunk.urgency, now_s));
  };
  chunk.chosen = std::ranges::min_element(chunk.replicas, {}, cost) - chunk.replicas.begin();
}

std::deque<Chunk>& Schedule::Admit(const Chunk& chunk) {
  Lane& lane = drives_[chunk.replica().drive].lane(chunk.urgency);
  lane.waiting_bytes += chunk.bytes;
  return lane.waiting;
}

// Rates change, so a drive that runs out of work relieves one that would finish later.
std::optional<Chunk> Schedule::Steal(size_t drive, Urgency urgency, double now_s) {
  const auto is_here = [&](const Chunk::Replica& replica) {
    return replica.drive == drive && IsHealthy(replica);
  };
  for (Drive& other : drives_) {
    Lane& lane = other.lane(urgency);
    const auto last = lane.waiting.rbegin() + std::min(lane.waiting.size(), kStealReach);
    const auto found = std::find_if(lane.waiting.rbegin(), last, [&](const Chunk& chunk) {
      return std::ranges::any_of(chunk.replicas, is_here);
    });
    if (found == last || drives_[drive].SecondsToDeliver(found->bytes, urgency, now_s) >=
                             other.SecondsToDeliver(0, urgency, now_s)) {
      continue;
    }
    Chunk chunk = std::move(*found);
    lane.waiting.erase(std::next(found).base());
    lane.waiting_bytes -= chunk.bytes;
    chunk.chosen = std::ranges::find_if(chunk.replicas, is_here) - chunk.replicas.begin();
    return chunk;
  }
  return std::nullopt;
}

}  // namespace deltafin::io
