#pragma once

#include <condition_variable>
#include <deque>
#include <mutex>
#include <span>
#include <string>
#include <thread>
#include <vector>

#include "base/error.h"
#include "base/sizes.h"
#include "cluster/transport.h"

namespace deltafin::cluster {

// The largest letter of rows.
inline constexpr size_t kFrameBytes = 8 * kMiB;

// Rank 0's connection to all other ranks, or one of theirs to it. A thread of its own keeps letters
// moving while the caller computes, checks them, and notices a rank that has fallen silent. One
// thread sends and receives; any may call the rest.
class Link {
 public:
  // What it adds to a letter, for which the sender should leave room.
  static constexpr size_t kTrailerBytes = 9;

  struct Traffic {
    uint64_t sent_bytes = 0;
    uint64_t received_bytes = 0;
  };

  Link(std::unique_ptr<Wire> wire, double timeout_s);
  // Takes leave, and waits for its peers to do the same, unless one is lost.
  ~Link();

  size_t rank() const { return rank_; }
  size_t ranks() const { return peers_.size(); }
  // The most memory that letters on their way take.
  size_t WorkingBytes() const;

  // All three throw kNetwork, naming the rank, once any has been lost or has left.
  // Waits while much is unsent.
  void Send(std::span<const size_t> to, Bytes bytes);
  // Nothing if none came in that time. Those that came before a rank left are still given.
  std::optional<Frame> Receive(double wait_s);
  void RequireAll() const;

  // Whether rank 0 has ended the job.
  bool is_dismissed() const;
  std::string HostOf(size_t rank) const;
  // Such as "rank 2 on nas".
  std::string NameOf(size_t rank) const;
  Traffic TrafficWith(size_t rank) const;

 private:
  enum class Kind : uint8_t { kLetter, kPulse, kFarewell };
  struct Peer {
    std::string host;
    Traffic traffic;
    double silence_s = 0;
    bool has_left = false;
  };
  struct Outgoing {
    size_t to = 0;
    std::shared_ptr<const Bytes> bytes;
  };
  using Lock = std::unique_lock<std::mutex>;

  static std::shared_ptr<const Bytes> Seal(Kind kind, Bytes bytes);
  void Tend();
  void Exchange();
  void SendToPeers(Kind kind);
  bool SendQueued();
  bool ReceiveArrived();
  bool Take(Frame frame);
  void CountSilence(double seconds);
  bool IsPeer(size_t rank) const { return (rank == 0) != (rank_ == 0); }
  bool IsListening() const;
  bool HaveAllLeft() const;
  std::string Name(size_t rank) const;
  void ThrowIfIncomplete() const;

  const std::unique_ptr<Wire> wire_;
  const size_t rank_;
  const double timeout_s_;

  mutable std::mutex mutex_;  // Guards all that follows.
  std::condition_variable wakes_thread_, wakes_caller_;
  std::vector<Peer> peers_;  // By rank.
  std::deque<Outgoing> outbox_;
  size_t outbox_bytes_ = 0;
  size_t wire_bytes_ = 0;
  std::deque<Frame> inbox_;
  size_t inbox_bytes_ = 0;
  std::optional<Error> failure_;
  bool is_closing_ = false;
  std::thread thread_;
};

}  // namespace deltafin::cluster
