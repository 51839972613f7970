#include "io/schedule.h"

#include <algorithm>
#include <iterator>
#include <tuple>
#include <utility>

#include "base/sizes.h"

namespace deltafin {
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
    {1e-3, 0, 1, Reader::kReadsPerDrive * 3 / 4},
}};

// How far from the back of another drive's queue a free drive looks for work: a layer's worth.
constexpr size_t kTakeOverReach = 64;

}  // namespace

bool Schedule::Drive::HasRoom(Urgency urgency, double now_s) const {
  const size_t rank = static_cast<size_t>(urgency);
  size_t all_reads = 0;
  for (const Lane& each : lanes) all_reads += each.flying;
  if (all_reads >= Reader::kReadsPerDrive) return false;

  // Less urgent reads take no room from this one.
  size_t reads = 0;
  size_t bytes = 0;
  for (size_t i = 0; i <= rank; ++i) {
    reads += lanes[i].flying;
    bytes += lanes[i].flying_bytes;
  }
  const Window& window = kWindows[rank];
  if (reads >= window.most_reads) return false;
  return reads < window.least_reads || bytes < window.least_bytes ||
         bytes < window.seconds * rate.BytesPerSecond(now_s);
}

double Schedule::Drive::SecondsToDeliver(size_t bytes, Urgency urgency, double now_s) const {
  size_t backlog = 0;
  for (size_t i = 0; i < kUrgencies; ++i) {
    backlog += lanes[i].flying_bytes;
    if (i <= static_cast<size_t>(urgency)) backlog += lanes[i].waiting_bytes;
  }
  // Without a trial now and then, a mirror that was slow once would never be used again.
  if (backlog == 0 && rate.IsStale(now_s)) return 0;
  return (backlog + bytes) / rate.BytesPerSecond(now_s);
}

void Schedule::Add(std::vector<Piece> pieces, double now_s) {
  // Those with a choice go last, to even out what the others leave.
  std::vector<Piece*> with_a_choice;
  const auto enqueue = [&](Piece& piece) {
    ChoosePlace(piece, now_s);
    std::deque<Piece>& queue = Admit(piece);
    queue.push_back(std::move(piece));
  };
  for (Piece& piece : pieces) {
    if (piece.places.size() == 1) {
      enqueue(piece);
    } else {
      with_a_choice.push_back(&piece);
    }
  }
  for (Piece* piece : with_a_choice) enqueue(*piece);
}

void Schedule::Retry(Piece piece, double now_s) {
  if (!IsSound(piece.place())) ChoosePlace(piece, now_s);
  std::deque<Piece>& queue = Admit(piece);
  queue.push_front(std::move(piece));
}

std::vector<Piece> Schedule::Withdraw(const Reader::Ticket& job, Urgency urgency) {
  std::vector<Piece> withdrawn;
  for (Drive& drive : drives_) {
    Lane& lane = drive.lane(urgency);
    for (Piece& piece : lane.waiting) {
      if (piece.job != job) continue;
      lane.waiting_bytes -= piece.bytes;
      withdrawn.push_back(std::exchange(piece, {}));
    }
    std::erase_if(lane.waiting, [](const Piece& piece) { return piece.places.empty(); });
  }
  return withdrawn;
}

std::optional<Piece> Schedule::Take(size_t drive, double now_s) {
  for (const Urgency urgency : {Urgency::kNeeded, Urgency::kAhead, Urgency::kGuess}) {
    if (!drives_[drive].HasRoom(urgency, now_s)) break;
    Lane& lane = drives_[drive].lane(urgency);
    std::optional<Piece> piece;
    if (lane.waiting.empty()) {
      piece = TakeOver(drive, urgency, now_s);
      if (!piece) continue;
    } else {
      piece = std::move(lane.waiting.front());
      lane.waiting.pop_front();
      lane.waiting_bytes -= piece->bytes;
    }
    ++lane.flying;
    lane.flying_bytes += piece->bytes;
    drives_[drive].rate.Begin(now_s);
    return piece;
  }
  return std::nullopt;
}

void Schedule::Land(const Piece& piece, double now_s) {
  Drive& drive = drives_[piece.place().drive];
  Lane& lane = drive.lane(piece.urgency);
  --lane.flying;
  lane.flying_bytes -= piece.bytes;
  drive.rate.End(piece.bytes, now_s);
}

void Schedule::SetState(size_t drive, DriveState state, double now_s) {
  drives_[drive].state = state;
  // What waits at any drive that is down may have a better place now.
  for (Drive& each : drives_) {
    if (each.state == DriveState::kOk) continue;
    for (Lane& lane : each.lanes) {
      std::vector<Piece> pieces(std::make_move_iterator(lane.waiting.begin()),
                                std::make_move_iterator(lane.waiting.end()));
      lane.waiting.clear();
      lane.waiting_bytes = 0;
      Add(std::move(pieces), now_s);
    }
  }
}

bool Schedule::IsSound(const Piece::Place& place) const {
  return place.IsWorthTrying() && state(place.drive) == DriveState::kOk;
}

void Schedule::ChoosePlace(Piece& piece, double now_s) const {
  const auto cost = [&](const Piece::Place& place) {
    const Drive& drive = drives_[place.drive];
    return std::tuple(!place.IsWorthTrying(), drive.state,
                      drive.SecondsToDeliver(piece.bytes, piece.urgency, now_s));
  };
  piece.chosen = std::ranges::min_element(piece.places, {}, cost) - piece.places.begin();
}

std::deque<Piece>& Schedule::Admit(const Piece& piece) {
  Lane& lane = drives_[piece.place().drive].lane(piece.urgency);
  lane.waiting_bytes += piece.bytes;
  return lane.waiting;
}

// Rates change, so a drive that runs out of work relieves one that would finish later.
std::optional<Piece> Schedule::TakeOver(size_t drive, Urgency urgency, double now_s) {
  const auto is_here = [&](const Piece::Place& place) {
    return place.drive == drive && IsSound(place);
  };
  for (Drive& other : drives_) {
    Lane& lane = other.lane(urgency);
    const auto last = lane.waiting.rbegin() + std::min(lane.waiting.size(), kTakeOverReach);
    const auto found = std::find_if(lane.waiting.rbegin(), last, [&](const Piece& piece) {
      return std::ranges::any_of(piece.places, is_here);
    });
    if (found == last || drives_[drive].SecondsToDeliver(found->bytes, urgency, now_s) >=
                             other.SecondsToDeliver(0, urgency, now_s)) {
      continue;
    }
    Piece piece = std::move(*found);
    lane.waiting.erase(std::next(found).base());
    lane.waiting_bytes -= piece.bytes;
    piece.chosen = std::ranges::find_if(piece.places, is_here) - piece.places.begin();
    return piece;
  }
  return std::nullopt;
}

}  // namespace deltafin
