#pragma once

// The instructions of compute capability 8.0 that C++ has no words for.

#include <cstddef>
#include <cstdint>

namespace deltafin::cuda {

// What one asynchronous copy moves, and one row of a matrix that LoadMatrices reads.
inline constexpr int kPieceBytes = 16;

__device__ inline uint32_t SharedAddress(const void* pointer) {
  return static_cast<uint32_t>(__cvta_generic_to_shared(pointer));
}

__device__ inline void FetchPiece(void* shared, const void* global) {
  asm volatile("cp.async.cg.shared.global [%0], [%1], 16;" ::"r"(SharedAddress(shared)), "l"(global)
               : "memory");
}

__device__ inline void FetchWord(void* shared, const void* global) {
  asm volatile("cp.async.ca.shared.global [%0], [%1], 4;" ::"r"(SharedAddress(shared)), "l"(global)
               : "memory");
}

// Closes a batch of fetches.
__device__ inline void CommitFetches() { asm volatile("cp.async.commit_group;" ::: "memory"); }

// Waits until at most kPending of this thread's batches are under way.
template <int kPending>
__device__ void AwaitFetches() {
  asm volatile("cp.async.wait_group %0;" ::"n"(kPending) : "memory");
}

__device__ inline void Prefetch(const void* global) {
  asm volatile("prefetch.global.L1 [%0];" ::"l"(global));
}

// Lanes 8i to 8i+7 name the rows of matrix i. Lane l gets word l % 4 of row l / 4 of each.
__device__ inline void LoadMatrices(const void* row, uint32_t (&words)[4]) {
  asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
               : "=r"(words[0]), "=r"(words[1]), "=r"(words[2]), "=r"(words[3])
               : "r"(SharedAddress(row))
               : "memory");
}

__device__ inline void LoadMatrices(const void* row, uint32_t (&words)[2]) {
  asm volatile("ldmatrix.sync.aligned.m8n8.x2.shared.b16 {%0, %1}, [%2];"
               : "=r"(words[0]), "=r"(words[1])
               : "r"(SharedAddress(row))
               : "memory");
}

// sums [16, 8] += a [16, 16] b [16, 8], on BF16 inputs. Lane l has rows l / 4 and l / 4 + 8 of
// columns 2 (l % 4) and 2 (l % 4) + 1.
__device__ inline void MultiplyTiles(const uint32_t (&a)[4], uint32_t b_low, uint32_t b_high,
                                     float (&sums)[4]) {
  asm("mma.sync.aligned.m16n8k16.row.col.f32.bf16.bf16.f32 "
      "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
      : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])
      : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b_low), "r"(b_high));
}

__device__ inline uint32_t MultiplyBf16Pairs(uint32_t a, uint32_t b) {
  constexpr uint32_t kMinusZeros = 0x80008000;
  uint32_t product;
  asm("fma.rn.bf16x2 %0, %1, %2, %3;" : "=r"(product) : "r"(a), "r"(b), "r"(kMinusZeros));
  return product;
}

// The bits of `ones` where `mask` is set, and of `zeros` elsewhere.
__device__ inline uint32_t SelectBits(uint32_t mask, uint32_t ones, uint32_t zeros) {
  uint32_t bits;
  asm("lop3.b32 %0, %1, %2, %3, 0xCA;" : "=r"(bits) : "r"(mask), "r"(ones), "r"(zeros));
  return bits;
}

// A tile of kRows rows of kPieces pieces in shared memory.
template <unsigned kRows, unsigned kPieces>
struct SharedTile {
  // An odd number of pieces puts eight consecutive rows in different banks.
  static constexpr unsigned kPitch = (kPieces | 1) * kPieceBytes;

  // Starts to copy the first `pieces` of the first `rows`. The rest keeps whatever it held.
  template <unsigned kThreads>
  __device__ void Fetch(const void* first_row, uint32_t stride_bytes, unsigned rows,
                        unsigned pieces) {
    constexpr bool kWholeRows = kThreads % kPieces == 0;
#pragma unroll
    for (unsigned first = 0; first < kRows * kPieces; first += kThreads) {
      const unsigned index = first + threadIdx.x;
      const unsigned row = kWholeRows ? first / kPieces + threadIdx.x / kPieces : index / kPieces;
      const unsigned piece = (kWholeRows ? threadIdx.x : index) % kPieces;
      if (row < rows && piece < pieces) {
        FetchPiece(At(row, piece), static_cast<const std::byte*>(first_row) +
                                       (row * stride_bytes + piece * kPieceBytes));
      }
    }
  }

  __device__ void* At(unsigned row, unsigned piece) { return &bytes[row][piece * kPieceBytes]; }
  __device__ float4 Floats(unsigned row, unsigned piece) {
    return *static_cast<const float4*>(At(row, piece));
  }

  alignas(kPieceBytes) std::byte bytes[kRows][kPitch];
};

}  // namespace deltafin::cuda
