// Highway compiles this file once for each target.

#include "compute/ceilings.h"

#include <algorithm>
#include <array>
#include <vector>

#include "base/error.h"
#include "base/sizes.h"
#include "base/stopwatch.h"
#include "tensor/vector_targets.h"

#ifndef HWY_TARGET_INCLUDE  // Only on the first of the passes.
namespace deltafin::cpu {

// Each loop returns a value that depends on all of its work.
struct CeilingLoops {
  std::array<float (*)(const std::byte* data, size_t size), 10> reads;
  float (*multiply_add)(size_t steps, float factor);
  size_t multiply_adds_per_step;
};

}  // namespace deltafin::cpu
#endif

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "compute/cpu/ceilings.cc"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#if HWY_TARGET & DELTAFIN_VECTOR_TARGETS
#include "compute/cpu/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace deltafin::cpu::HWY_NAMESPACE {

// Reads `size` bytes as equal streams, kLines cache lines from each in turn.
template <size_t kStreams, size_t kLines, size_t kPrefetchBytes,
          CacheLevel kLevel = CacheLevel::kFirst>
float ReadStreams(const std::byte* data, size_t size) {
  const size_t length = size / kStreams;
  Words seen[4] = {hn::Zero(kWords), hn::Zero(kWords), hn::Zero(kWords), hn::Zero(kWords)};
  for (size_t at = 0; at < length; at += kLines * kCacheLineBytes) {
    DELTAFIN_UNROLL
    for (size_t line = 0; line < kStreams * kLines; ++line) {
      const size_t offset = line / kLines * length + at + line % kLines * kCacheLineBytes;
      if constexpr (kPrefetchBytes != 0) {
        Prefetch<kLevel>(reinterpret_cast<uintptr_t>(data) + offset + kPrefetchBytes);
      }
      DELTAFIN_UNROLL
      for (size_t byte = 0; byte < kCacheLineBytes; byte += sizeof(Words)) {
        seen[line % 4] = hn::Xor(seen[line % 4], LoadWords(data + offset + byte));
      }
    }
  }
  return hn::GetLane(
      hn::SumOfLanes(kWords, hn::Xor(hn::Xor(seen[0], seen[1]), hn::Xor(seen[2], seen[3]))));
}

// Enough independent chains to hide the latency on every pipe.
constexpr size_t kChains = kRegisters * 3 / 4;

inline float MultiplyAdd(size_t steps, float factor) {
  Floats chains[kChains];
  DELTAFIN_UNROLL
  for (size_t i = 0; i < kChains; ++i) chains[i] = hn::Iota(kFloats, static_cast<float>(i));
  for (size_t step = 0; step < steps; ++step) {
    DELTAFIN_UNROLL
    for (Floats& chain : chains) chain = hn::MulAdd(chain, Splat(factor), Splat(1));
  }
  DELTAFIN_UNROLL
  for (size_t i = 1; i < kChains; ++i) chains[0] = hn::Add(chains[0], chains[i]);
  return hn::GetLane(hn::SumOfLanes(kFloats, chains[0]));
}

constexpr CeilingLoops kLoops = {
    .reads = {ReadStreams<1, 4, 0>, ReadStreams<2, 2, 0>, ReadStreams<4, 1, 0>,
              ReadStreams<8, 1, 0>, ReadStreams<1, 4, 4096>,
              ReadStreams<1, 4, 16384, CacheLevel::kSecond>,
              ReadStreams<2, 2, 4096, CacheLevel::kSecond>, ReadStreams<4, 2, 1024>,
              ReadStreams<4, 1, 4096, CacheLevel::kSecond>,
              ReadStreams<8, 1, 1024, CacheLevel::kSecond>},
    .multiply_add = MultiplyAdd,
    .multiply_adds_per_step = kChains * kLanes,
};

}  // namespace deltafin::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
#endif

#if HWY_ONCE
namespace deltafin::cpu {
namespace {

std::vector<VectorTarget<CeilingLoops>> RunnableLoops() {
  return DELTAFIN_RUNNABLE_TARGETS(CeilingLoops, kLoops);
}

}  // namespace
}  // namespace deltafin::cpu

namespace deltafin {

double MeasureReadSpeed(ThreadPool& pool, std::span<const std::byte> memory) {
  // Not a power of two, so that the streams do not contend for the same cache sets.
  constexpr size_t kTaskBytes = 4 * kMiB + 8 * 4352;
  const size_t tasks = memory.size() / kTaskBytes;
  const auto targets = cpu::RunnableLoops();
  DELTAFIN_ASSERT(!targets.empty());
  double best = 0;
  for (const auto read : targets.front().table->reads) {
    const Stopwatch stopwatch;
    pool.ParallelFor(tasks, [&](size_t task) {
      [[maybe_unused]] const volatile float kept = read(&memory[task * kTaskBytes], kTaskBytes);
    });
    best = std::max(best, tasks * kTaskBytes / stopwatch.seconds());
  }
  return best;
}

double MeasureMultiplyAddSpeed(ThreadPool& pool, std::string_view cpu_target) {
  const auto targets = cpu::RunnableLoops();
  const auto target =
      std::ranges::find(targets, cpu_target, &VectorTarget<cpu::CeilingLoops>::name);
  DELTAFIN_ASSERT(target != targets.end());
  constexpr size_t kSteps = 50'000;
  const size_t tasks = 200 * pool.threads();
  const Stopwatch stopwatch;
  pool.ParallelFor(tasks, [&](size_t) {
    [[maybe_unused]] const volatile float kept = target->table->multiply_add(kSteps, -0.99f);
  });
  return tasks * kSteps * target->table->multiply_adds_per_step / stopwatch.seconds();
}

}  // namespace deltafin
#endif
