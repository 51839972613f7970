#pragma once

// Wrappers for PTX instructions.

#include <cstdint>

namespace deltafin::cuda {

// A piece: the size of one asynchronous copy, and of one matrix row for LoadMatrices.
inline constexpr int kPieceBytes = 16;

__device__ inline uint32_t SharedAddress(const void* pointer) {
  return static_cast<uint32_t>(__cvta_generic_to_shared(pointer));
}

__device__ inline void FetchPiece(uint32_t shared, const void* global) {
  asm volatile("cp.async.cg.shared.global.L2::128B [%0], [%1], 16;" ::"r"(shared), "l"(global)
               : "memory");
}

__device__ inline void FetchWord(uint32_t shared, const void* global) {
  asm volatile("cp.async.ca.shared.global.L2::128B [%0], [%1], 4;" ::"r"(shared), "l"(global)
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

__device__ inline uint32_t AddBf16Pairs(uint32_t a, uint32_t b) {
  constexpr uint32_t kOnes = 0x3F803F80;
  uint32_t sum;
  asm("fma.rn.bf16x2 %0, %1, %2, %3;" : "=r"(sum) : "r"(a), "r"(kOnes), "r"(b));
  return sum;
}

// The bits of `ones` where `mask` is set, and of `zeros` elsewhere.
__device__ inline uint32_t SelectBits(uint32_t mask, uint32_t ones, uint32_t zeros) {
  uint32_t bits;
  asm("lop3.b32 %0, %1, %2, %3, 0xCA;" : "=r"(bits) : "r"(mask), "r"(ones), "r"(zeros));
  return bits;
}

// A kernel from LaunchEarly may start while the one before it still runs. This waits for that one,
// and only then lets the next start, so no more than two ever overlap.
__device__ inline void AwaitPreviousKernel() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.wait;" ::: "memory");
  asm volatile("griddepcontrol.launch_dependents;");
#endif
}

}  // namespace deltafin::cuda
