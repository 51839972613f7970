#pragma once

#include <array>
#include <deque>
#include <optional>
#include <vector>

#include "io/reader/chunk.h"
#include "io/reader/rate_tracker.h"

namespace deltafin::io {

// Decides which drive reads which chunk, and when. It has no thread, lock or clock of its own:
// times are seconds on one steady clock.
class Schedule {
 public:
  explicit Schedule(size_t drives) : drives_(drives) {}

  // Queues each chunk at the replica that is expected to deliver it first.
  void Add(std::vector<Chunk> chunks, double now_s);
  // Puts a failed chunk at the head of a queue: the same replica's, while that is worth trying.
  void Retry(Chunk chunk, double now_s);
  // Takes a request's chunks out of the queues.
  std::vector<Chunk> Withdraw(const Reader::Ticket& request, Urgency urgency);

  // The chunk that the drive should begin now, if there is one. It is in flight until Complete.
  std::optional<Chunk> Take(size_t drive, double now_s);
  // A read that failed counts towards the rate too. Otherwise a dead drive would pass for a slow
  // one, and be avoided in silence before it had failed often enough to be dropped.
  void Complete(const Chunk& chunk, double now_s, std::optional<size_t> dropped_at = {});

  // A drive that is not ok gets only the chunks that no better one can give.
  void SetState(size_t drive, DriveState state, double now_s);
  DriveState state(size_t drive) const { return drives_[drive].state; }

  const RateTracker& rate(size_t drive) const { return drives_[drive].rate; }

 private:
  // A drive's chunks of one urgency.
  struct Lane {
    std::deque<Chunk> waiting;
    size_t waiting_bytes = 0;
    size_t in_flight = 0;
    size_t in_flight_bytes = 0;
  };

  struct Drive {
    Lane& lane(Urgency urgency) { return lanes[static_cast<size_t>(urgency)]; }
    bool HasRoom(Urgency urgency, double now_s) const;
    // How long from now the drive would take to deliver `bytes` more of that urgency.
    double SecondsToDeliver(size_t bytes, Urgency urgency, double now_s) const;

    std::array<Lane, kUrgencies> lanes;
    RateTracker rate;
    DriveState state = DriveState::kOk;
  };

  bool IsHealthy(const Chunk::Replica& replica) const;
  void ChooseReplica(Chunk& chunk, double now_s) const;
  // Counts the chunk into its lane, and returns the queue in which the caller must put it.
  std::deque<Chunk>& Admit(const Chunk& chunk);
  std::optional<Chunk> Steal(size_t drive, Urgency urgency, double now_s);

  std::vector<Drive> drives_;
};

}  // namespace deltafin::io
