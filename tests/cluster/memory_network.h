#pragma once

#include <deque>
#include <mutex>
#include <set>
#include <utility>
#include <vector>

#include "cluster/transport.h"

namespace deltafin::cluster {

// Connects ranks that are threads. The network must outlive its transports.
class MemoryNetwork {
 public:
  explicit MemoryNetwork(size_t ranks) : queues_(ranks) {}

  std::unique_ptr<Transport> TransportOf(size_t rank) { return std::make_unique<End>(*this, rank); }

  // From now on nothing reaches that rank, or comes from it.
  void Unplug(size_t rank) {
    const std::scoped_lock lock(mutex_);
    unplugged_.insert(rank);
  }
  // Flips a bit of that rank's next large frame.
  void DamageNextFrom(size_t rank) {
    const std::scoped_lock lock(mutex_);
    damaging_.insert(rank);
  }

 private:
  static constexpr size_t kLargeBytes = 300;

  class End final : public Transport {
   public:
    End(MemoryNetwork& network, size_t rank) : network_(network), rank_(rank) {}

    size_t rank() const override { return rank_; }
    size_t ranks() const override { return network_.queues_.size(); }
    void Send(size_t to, std::shared_ptr<const Bytes> bytes) override {
      const std::scoped_lock lock(network_.mutex_);
      if (network_.unplugged_.contains(rank_) || network_.unplugged_.contains(to)) return;
      Frame& frame = network_.queues_[to].emplace_back(Frame{rank_, *bytes});
      if (bytes->size() > kLargeBytes && network_.damaging_.erase(rank_) > 0) {
        frame.bytes[kLargeBytes / 2] ^= std::byte{1};
      }
    }
    size_t Flush() override { return 0; }
    std::optional<Frame> Poll() override {
      const std::scoped_lock lock(network_.mutex_);
      std::deque<Frame>& queue = network_.queues_[rank_];
      if (queue.empty()) return std::nullopt;
      Frame frame = std::move(queue.front());
      queue.pop_front();
      return frame;
    }
    bool is_receiving() const override { return false; }
    void Close() override {}

   private:
    MemoryNetwork& network_;
    size_t rank_;
  };

  std::mutex mutex_;
  std::vector<std::deque<Frame>> queues_;
  std::set<size_t> unplugged_, damaging_;
};

}  // namespace deltafin::cluster
