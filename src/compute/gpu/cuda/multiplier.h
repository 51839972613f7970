#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "compute/backend.h"
#include "compute/gpu/cuda/kernels/product.h"
#include "compute/gpu/cuda/runtime.h"
#include "compute/gpu/cuda/staging_ring.h"

namespace deltafin::cuda {

// The operations of Backend that multiply by weights, cut into batches that fit the scratch memory.
class Multiplier {
 public:
  Multiplier(const Stream& stream, StagingRing& ring, std::span<std::byte> scratch)
      : stream_(stream), ring_(ring), scratch_(scratch) {}

  void MatMul(const WeightView& weights, const HeadSlices& heads, Rows x, Rows out);
  void RunExperts(const Activation& activation, std::span<const ExpertJob> jobs, size_t top_k,
                  Rows x, Rows out);

 private:
  // Consecutive choices of one job, no more than the largest token tile.
  struct Tile {
    const ExpertJob* job;
    size_t first;  // In choices_.
    size_t count;
  };

  size_t BatchRows(size_t row_bytes) const;
  void RunTiles(const Activation& activation, size_t top_k, Rows x, Rows out);
  void MultiplyTiles(ProductSet set, size_t products_per_tile);

  const Stream& stream_;
  StagingRing& ring_;
  std::span<std::byte> scratch_;
  // The batch of experts being gathered.
  std::vector<uint32_t> choices_;
  std::vector<Tile> tiles_;
  std::vector<Product> products_;
};

}  // namespace deltafin::cuda
