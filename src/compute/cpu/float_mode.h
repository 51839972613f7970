#pragma once

#include <cstdint>

#if defined(__x86_64__)
#include <xmmintrin.h>
#endif

namespace deltafin::cpu {

// While it lives, the calling thread rounds to nearest and takes subnormal operands and results for
// zero. Compilers do not know that, so the arithmetic must be behind a call that they cannot see
// into, as the kernels are.
class KernelFloatMode {
 public:
  KernelFloatMode() : saved_(Current()) { Set(kFlushing); }
  KernelFloatMode(const KernelFloatMode&) = delete;
  KernelFloatMode& operator=(const KernelFloatMode&) = delete;
  ~KernelFloatMode() { Set(saved_); }

 private:
#if defined(__x86_64__)
  static constexpr uint64_t kFlushing = 0x9FC0;  // MXCSR: FTZ, DAZ, and every exception masked.
  static uint64_t Current() { return _mm_getcsr(); }
  static void Set(uint64_t mode) { _mm_setcsr(mode); }
#elif defined(__aarch64__)
  static constexpr uint64_t kFlushing = 1 << 24;  // FPCR: FZ.
  static uint64_t Current() {
    uint64_t mode = 0;
    asm volatile("mrs %0, fpcr" : "=r"(mode));
    return mode;
  }
  static void Set(uint64_t mode) { asm volatile("msr fpcr, %0" : : "r"(mode) : "memory"); }
#else  // Other processors have no kernels.
  static constexpr uint64_t kFlushing = 0;
  static uint64_t Current() { return 0; }
  static void Set(uint64_t /*mode*/) {}
#endif

  uint64_t saved_;
};

}  // namespace deltafin::cpu
