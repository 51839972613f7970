#pragma once

// How a product is shared out among blocks and warps. A tiling affects speed, and never the bits.

#include "compute/gpu/cuda/kernels/encodings.cuh"

namespace deltafin::cuda {

inline constexpr unsigned kTileTokens = 8;

struct Tiling {
  unsigned tokens;     // Tokens per block.
  unsigned row_warps;  // The warps of a block, side by side along each axis.
  unsigned token_warps;
  unsigned slice_warps;  // 1, or one for each slice.
  unsigned row_tiles;    // Row tiles per warp.
  unsigned groups;       // Groups that a warp takes from one stage. Divides a chunk.
  unsigned stages;       // Stages in shared memory at once.
  // Groups that a warp decodes before it multiplies any. They share one search for escapes.
  unsigned decoded_groups;
  unsigned resident_blocks;  // Blocks that should fit the registers of one multiprocessor.
};

// A Tiling for each of kTokenTiles, chosen by timing K3's shapes on an H200.
template <typename Weights>
struct Tilings;

template <>
struct Tilings<Bf16Weights> {
  static constexpr Tiling kAll[] = {
      {1, 1, 1, 4, 1, 4, 4, 1, 2},
      {8, 2, 1, 1, 1, 4, 3, 1, 5},
      {32, 2, 2, 1, 1, 4, 2, 1, 3},
      {64, 4, 1, 1, 2, 1, 4, 1, 2},
  };
};

template <>
struct Tilings<PackedWeights> {
  static constexpr Tiling kAll[] = {
      {1, 1, 1, 4, 1, 4, 2, 2, 6},
      {8, 2, 1, 1, 1, 4, 3, 4, 6},
      {32, 2, 2, 1, 1, 4, 2, 2, 3},
      {64, 8, 1, 1, 1, 2, 2, 2, 2},
  };
};

template <>
struct Tilings<Int8Weights> {
  static constexpr Tiling kAll[] = {
      {1, 1, 1, 4, 2, 4, 3, 1, 3},
      {8, 2, 1, 1, 1, 4, 4, 1, 5},
      {32, 2, 2, 1, 1, 4, 2, 1, 3},
      {64, 4, 2, 1, 2, 2, 2, 1, 2},
  };
};

template <>
struct Tilings<Mxfp4Weights> {
  static constexpr Tiling kAll[] = {
      {1, 1, 1, 4, 2, 4, 4, 1, 4},
      {8, 2, 1, 1, 1, 4, 3, 1, 8},
      {32, 4, 1, 1, 2, 2, 3, 1, 2},
      {64, 4, 1, 1, 2, 1, 4, 1, 2},
  };
};

}  // namespace deltafin::cuda
