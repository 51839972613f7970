#pragma once

// What the product kernel asks of an encoding of weights:
//   Column(place)  the column of a group that it delivers at each of the 32 places of the multiply
//   RowState       what a lane keeps in registers for one row. Load fills it, Rewind comes before
//                  each slice, and Restore completes the fragments of groups just decoded
//   Stage          shared memory for kRows by kGroups, with Fetch to fill it and Decode to read it

#include "compute/gpu/cuda/kernels/launch.cuh"
#include "compute/gpu/cuda/kernels/product.h"
#include "compute/gpu/cuda/kernels/shared_tile.cuh"

namespace deltafin::cuda {

inline constexpr int kTileRows = 16;

// The order of summation. A row of weights is cut into chunks, which are dealt to the slices in
// turn. A slice adds up its groups in order, and the slices are then added in order.
inline constexpr unsigned kChunkGroups = 4;
inline constexpr unsigned kSlices = 4;

__device__ inline unsigned SliceOf(unsigned group) { return group / kChunkGroups % kSlices; }

// A block's rows of a weight matrix. The first is a multiple of kTileRows.
struct WeightRows {
  const std::byte* values;  // The start of the whole matrix.
  const std::byte* scales;
  size_t matrix_rows;
  size_t first;
  unsigned count;
  unsigned groups;  // Groups per row.
};

// A lane's share of one group of kTileRows rows, in BF16.
struct WeightFragment {
  uint32_t halves[2][4];  // The A operands for places 0 to 15, and 16 to 31.
  float scales[2];        // What the group's sum is multiplied by, for each of the lane's rows.
};

struct NoRowState {
  __device__ void Load(const WeightRows& /*rows*/, unsigned /*row*/) {}
  __device__ void Rewind(const WeightRows& /*rows*/, unsigned /*slice*/) {}
  __device__ void Restore(const WeightRows& /*rows*/, unsigned /*first_group*/,
                          unsigned /*lane_row*/, auto& /*fragments*/) {}
};

// The values of kRows by kGroups in shared memory, where a group takes kGroupPieces.
template <unsigned kRows, unsigned kGroups, unsigned kThreads, unsigned kGroupPieces>
class ValueTile {
 public:
  __device__ void Fetch(const WeightRows& rows, unsigned first_group) {
    constexpr unsigned kGroupBytes = kGroupPieces * kPieceBytes;
    tile_.Fetch(rows.values + (rows.first * rows.groups + first_group) * kGroupBytes,
                rows.groups * kGroupBytes, rows.count, (rows.groups - first_group) * kGroupPieces);
  }

  // Reads kWords / 2 pieces of kTileRows rows. Lane l gets word l % 4 of each piece, for row l / 4
  // and then for row l / 4 + 8.
  template <unsigned kWords>
  __device__ void Read(unsigned row, unsigned group, unsigned first_piece,
                       uint32_t (&words)[kWords]) const {
    const unsigned lane = threadIdx.x % kWarpLanes;
    const unsigned piece = first_piece + (kWords == 4 ? lane / kTileRows : 0);
    LoadMatrices(tile_.At(row + lane % kTileRows, group * kGroupPieces + piece), words);
  }

 private:
  SharedTile<kRows, kGroups * kGroupPieces, kThreads> tile_;
};

}  // namespace deltafin::cuda
