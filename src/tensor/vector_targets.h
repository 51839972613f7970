#pragma once

// The instruction sets that vector code is compiled for, all of which fuse multiply-adds. Include
// it before any Highway header.

#include <cstdint>
#include <initializer_list>
#include <string_view>
#include <vector>

// The bit after HWY_NEON is NEON without AES, which only newer versions of Highway have a name for.
#define DELTAFIN_VECTOR_TARGETS (HWY_AVX3 | HWY_AVX2 | HWY_NEON | (HWY_NEON << 1))
// Highway insists on a pass for the baseline, which the sources leave empty unless it is one of
// those.
#define HWY_DISABLED_TARGETS (~(DELTAFIN_VECTOR_TARGETS | HWY_EMU128 | HWY_SCALAR))

namespace deltafin {

// A table of functions, as compiled for one instruction set.
template <typename Table>
struct VectorTarget {
  std::string_view name;
  int64_t highway_bits = 0;
  const Table* table = nullptr;  // Null if it was not compiled.
};

template <typename Table>
std::vector<VectorTarget<Table>> KeepRunnable(int64_t supported_bits,
                                              std::initializer_list<VectorTarget<Table>> targets) {
  std::vector<VectorTarget<Table>> runnable;
  for (const VectorTarget<Table>& target : targets) {
    if (target.table == nullptr || (target.highway_bits & supported_bits) == 0) continue;
    if (runnable.empty() || runnable.back().name != target.name) runnable.push_back(target);
  }
  return runnable;
}

}  // namespace deltafin

#if defined(__aarch64__)
#define DELTAFIN_IF_NEON_WITHOUT_AES(table) \
  (HWY_STATIC_TARGET == (HWY_NEON << 1) ? &HWY_STATIC_DISPATCH(table) : nullptr)
#else
#define DELTAFIN_IF_NEON_WITHOUT_AES(table) nullptr
#endif

// The copies of a per-target constant that this machine can run, best first. For a file that has
// included hwy/foreach_target.h.
#define DELTAFIN_RUNNABLE_TARGETS(Table, table)                                   \
  ::deltafin::KeepRunnable<Table>(hwy::SupportedTargets() | HWY_STATIC_TARGET,    \
                                  {{"AVX-512", HWY_AVX3, HWY_CHOOSE_AVX3(table)}, \
                                   {"AVX2", HWY_AVX2, HWY_CHOOSE_AVX2(table)},    \
                                   {"NEON", HWY_NEON, HWY_CHOOSE_NEON(table)},    \
                                   {"NEON", HWY_NEON << 1, DELTAFIN_IF_NEON_WITHOUT_AES(table)}})
