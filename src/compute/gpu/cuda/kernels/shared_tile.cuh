#pragma once

#include <numeric>

#include "compute/gpu/cuda/kernels/ptx.cuh"

namespace deltafin::cuda {

// kRows rows of kPieces pieces in shared memory, which a block of kThreads fills.
template <unsigned kRows, unsigned kPieces, unsigned kThreads>
class SharedTile {
 public:
  // Starts to copy the first `pieces` of the first `rows`. The rest keeps whatever it held.
  __device__ void Fetch(const void* first_row, uint32_t stride_bytes, int rows, int pieces) {
    const unsigned own_row = threadIdx.x / kAcross;
    const unsigned own_piece = threadIdx.x % kAcross;
    const uint32_t to = SharedAddress(At(own_row, own_piece));
    const auto* from = static_cast<const std::byte*>(first_row) +
                       (own_row * stride_bytes + own_piece * kPieceBytes);
    rows -= own_row;
    pieces -= own_piece;
#pragma unroll
    for (int row = 0; row < static_cast<int>(kRows); row += kThreads / kAcross) {
#pragma unroll
      for (int piece = 0; piece < static_cast<int>(kPieces); piece += kAcross) {
        if (row < rows && piece < pieces) {
          FetchPiece(to + (row * kPieces + piece) * kPieceBytes,
                     from + size_t{stride_bytes} * row + piece * kPieceBytes);
        }
      }
    }
  }

  // Pieces trade places so that one piece of eight consecutive rows covers all the banks. Padding
  // would do that too, but fetches are slower when the rows do not start on a line.
  __device__ const float4* At(unsigned row, unsigned piece) const {
    return &pieces_[row][piece ^ (row * kTraded / 8 % kTraded)];
  }

 private:
  static constexpr unsigned kTraded = std::gcd(kPieces, 8U);
  // Threads side by side in a row. A thread's rows lie a multiple of eight apart, so they are all
  // traded alike.
  static constexpr unsigned kAcross = std::gcd(kPieces, kRows == 1 ? kThreads : kThreads / 8);
  static_assert(kAcross % kTraded == 0);

  alignas(128) float4 pieces_[kRows][kPieces];
};

}  // namespace deltafin::cuda
