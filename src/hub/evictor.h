#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <vector>

#include "store/live_store.h"

namespace deltafin::hub {

// Keeps a streamed store's experts within its cap, and its drives from filling up. The index lock
// serializes its calls.
class Evictor {
 public:
  using Priority = std::function<float(size_t expert_number)>;

  // The store must outlive the evictor.
  explicit Evictor(store::LiveStore& store)
      : store_(store), groups_(store.opened().groups.size()) {}

  // Drops the lowest-priority experts of layers that nobody has pinned, until `bytes` more fit or
  // none is left.
  void MakeRoom(uint64_t bytes, const Priority& priority, const store::IndexLock& lock);

 private:
  struct Expert {
    store::ItemAddress address;
    size_t number = 0;
    uint64_t room_bytes = 0;
  };
  struct GroupExperts {
    std::shared_ptr<const store::GroupIndex> index;  // The index that `experts` was listed from.
    std::vector<Expert> experts;
  };

  std::vector<Expert> ListExperts();
  uint64_t CountLackingBytes(uint64_t bytes);

  store::LiveStore& store_;
  std::vector<GroupExperts> groups_;
  bool has_warned_ = false;
};

}  // namespace deltafin::hub
