#pragma once

#include <algorithm>
#include <atomic>
#include <cstddef>
#include <span>

#include "base/error.h"
#include "base/sizes.h"
#include "base/threads/thread_pool.h"
#include "compute/cpu/kernels.h"

namespace deltafin::cpu {

// The kernels, threads and scratch of a CPU operation. Scratch is not kept between operations.
struct Context {
  const Kernels& kernels;
  ThreadPool& pool;
  std::span<float> scratch;

  // Work is counted in multiply-adds. Handing less than this to a thread costs more than it saves.
  static constexpr size_t kLeastTaskWork = size_t{1} << 18;

  // Calls task(index) for each index below `count`, where each takes about `work`.
  template <typename Task>
  void ForEach(size_t count, size_t work, const Task& task) const {
    pool.ParallelForRanges(count, DivideUp(kLeastTaskWork, std::max<size_t>(work, 1)),
                           [&](size_t first, size_t size) {
                             for (size_t i = first; i < first + size; ++i) task(i);
                           });
  }

  // ForEach for light work along rows of `width` values, which is bound by loads and stores.
  template <typename Task>
  void ForEachRow(size_t count, size_t width, const Task& task) const {
    ForEach(count, 8 * width, task);
  }

  // Calls task(index, values), where `values` is private scratch of that size. It uses as many
  // threads as there is scratch for.
  template <typename Task>
  void ForEachWithScratch(size_t count, size_t work, size_t values, const Task& task) const {
    values = RoundUp(values, kWidthStep);
    DELTAFIN_ASSERT(values <= scratch.size());
    const size_t threads = std::min(
        {pool.threads(), count, scratch.size() / values, DivideUp(count * work, kLeastTaskWork)});
    std::atomic<size_t> next = 0;
    pool.ParallelFor(threads, [&](size_t thread) {
      for (size_t i = next++; i < count; i = next++) task(i, scratch.data() + thread * values);
    });
  }
};

}  // namespace deltafin::cpu
