#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <vector>

#include "base/sizes.h"
#include "weights/experts/local_experts.h"
#include "weights/spine/spine.h"

namespace deltafin {

struct WeightOptions {
  size_t expert_cache_bytes = SIZE_MAX;
  size_t spine_piece_bytes = kSpinePieceBytes;
  SpineForm spine = SpineForm::kExact;
  SharingOptions sharing;
};

// Bytes needed in a back end's pool() and in its ram(), which may be one pool.
struct MemoryNeed {
  size_t pool_bytes = 0;
  size_t ram_bytes = 0;

  MemoryNeed operator+(const MemoryNeed& other) const {
    return {pool_bytes + other.pool_bytes, ram_bytes + other.ram_bytes};
  }
  // The part of the need that falls on `pool`.
  size_t In(Backend& backend, const MemoryPool& pool) const {
    return (&pool == &backend.pool() ? pool_bytes : 0) + (&pool == &backend.ram() ? ram_bytes : 0);
  }
};

// Sizes each tier's staging memory, which weights pass through. Whatever else is spare keeps
// weights resident: the spine first, then experts.
class MemoryPlan {
 public:
  MemoryPlan(const Catalog& catalog, Backend& backend, const WeightOptions& options);

  // A tier's need with one piece of spine and one expert being staged, and nothing resident.
  size_t MinimumIn(const MemoryPool& tier) const;

  // Widens the read-ahead into what the pools have spare beyond the minimum and `other_needs`.
  void Widen(const MemoryNeed& other_needs);

  const std::vector<SpinePiece>& pieces() const { return pieces_; }
  const std::array<size_t, kMaxTiers>& ring_bytes() const { return ring_bytes_; }
  const SlotSizes& expert_sizes() const { return expert_sizes_; }
  const SharingOptions& sharing() const { return sharing_; }

 private:
  Backend& backend_;
  std::vector<SpinePiece> pieces_;
  std::array<size_t, kMaxTiers> spine_bytes_{};
  std::array<size_t, kMaxTiers> ring_bytes_{};
  SlotSizes expert_sizes_;
  std::array<size_t, kMaxTiers> minimum_bytes_{};
  SharingOptions sharing_;
};

}  // namespace deltafin
