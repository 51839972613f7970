#pragma once

// How a product is shared out among blocks and warps. A tiling affects speed, and never the bits.

#include "compute/cuda/kernels/encodings.cuh"

namespace deltafin::cuda {

inline constexpr unsigned kTileTokens = 8;

struct Tiling {
  unsigned tokens;         // Of a block.
  unsigned row_warps = 1;  // The warps of a block, side by side along each axis.
  unsigned token_warps = 1;
  unsigned slice_warps = 1;  // 1, or one for each slice.
  unsigned row_tiles;        // Of a warp.
  unsigned groups;           // That a warp takes from one stage. It divides a chunk.
  unsigned stages;           // In shared memory at once.
  // That a warp decodes before it multiplies any. If decoding branches, only their multiplies
  // overlap.
  unsigned decoded_groups = 1;
  unsigned resident_blocks = 1;  // That should fit the registers of one multiprocessor.
};

// One for each of kTokenTiles.
template <typename Weights>
struct Tilings;

template <>
struct Tilings<Bf16Weights> {
  static constexpr Tiling kAll[] = {
      {.tokens = 1, .slice_warps = 4, .row_tiles = 1, .groups = 4, .stages = 3},
      {.tokens = 8, .row_warps = 4, .row_tiles = 1, .groups = 4, .stages = 4},
      {.tokens = 32, .row_warps = 2, .token_warps = 2, .row_tiles = 2, .groups = 2, .stages = 4},
      {.tokens = 64, .row_warps = 4, .token_warps = 2, .row_tiles = 4, .groups = 1, .stages = 3},
  };
};

template <>
struct Tilings<PackedWeights> {
  static constexpr Tiling kAll[] = {
      {.tokens = 1,
       .slice_warps = 4,
       .row_tiles = 1,
       .groups = 4,
       .stages = 3,
       .decoded_groups = 4},
      {.tokens = 8, .row_warps = 4, .row_tiles = 1, .groups = 4, .stages = 4, .decoded_groups = 4},
      {.tokens = 32, .row_warps = 4, .row_tiles = 1, .groups = 2, .stages = 4},
      {.tokens = 64, .row_warps = 8, .row_tiles = 2, .groups = 2, .stages = 2},
  };
};

template <>
struct Tilings<Int8Weights> {
  static constexpr Tiling kAll[] = {
      {.tokens = 1, .slice_warps = 4, .row_tiles = 1, .groups = 4, .stages = 4},
      {.tokens = 8, .row_warps = 4, .row_tiles = 1, .groups = 4, .stages = 4},
      {.tokens = 32, .row_warps = 4, .row_tiles = 1, .groups = 2, .stages = 4},
      {.tokens = 64, .row_warps = 8, .row_tiles = 2, .groups = 2, .stages = 2},
  };
};

template <>
struct Tilings<Mxfp4Weights> {
  static constexpr Tiling kAll[] = {
      {.tokens = 1, .slice_warps = 4, .row_tiles = 2, .groups = 4, .stages = 3},
      {.tokens = 8, .row_warps = 4, .row_tiles = 2, .groups = 4, .stages = 3},
      {.tokens = 32, .row_warps = 4, .row_tiles = 2, .groups = 2, .stages = 3},
      {.tokens = 64, .row_warps = 8, .row_tiles = 2, .groups = 2, .stages = 2},
  };
};

}  // namespace deltafin::cuda
