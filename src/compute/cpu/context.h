#pragma once

#include <algorithm>
#include <atomic>
#include <cstddef>
#include <span>

#include "base/error.h"
#include "base/sizes.h"
#include "base/threads/thread_pool.h"
#include "compute/cpu/float_mode.h"
#include "compute/cpu/kernels.h"
#include "tensor/coding/stream_coder.h"

namespace deltafin::cpu {

struct ProductScratch {
  std::span<float> values;
  std::span<std::byte> decoded;
};

// The kernels, threads and scratch of a CPU operation. Scratch is not kept between operations.
// Kernels may be called only from the tasks of these loops, which run in KernelFloatMode.
struct Context {
  const Kernels& kernels;
  const StreamCoder& coder;
  ThreadPool& pool;
  std::span<float> scratch;
  std::span<float> product_scratch;  // ProductScratchValues for each thread.
  std::span<std::byte> decoded;      // The plain form of DecodedGroups for each thread.

  // Work is counted in multiply-adds. Handing less than this to a thread costs more than it saves.
  static constexpr size_t kLeastTaskWork = size_t{1} << 18;

  // Calls task(index) for each index below `count`, where each is worth a thread.
  template <typename Task>
  void ForEachTask(size_t count, const Task& task) const {
    pool.ParallelFor(count, [&](size_t index) {
      const KernelFloatMode mode;
      task(index);
    });
  }

  // Calls task(index, scratch) in the same way, with its thread's ProductScratch.
  template <typename Task>
  void ForEachProductTask(size_t count, const Task& task) const {
    const size_t values = product_scratch.size() / pool.threads();
    const size_t bytes = decoded.size() / pool.threads();
    pool.ParallelForWithThread(count, [&](size_t index, size_t thread) {
      const KernelFloatMode mode;
      task(index, ProductScratch{product_scratch.subspan(thread * values, values),
                                 decoded.subspan(thread * bytes, bytes)});
    });
  }

  // Calls task(index) for each index below `count`, where each takes about `work`.
  template <typename Task>
  void ForEach(size_t count, size_t work, const Task& task) const {
    const size_t grain = DivideUp(kLeastTaskWork, std::max<size_t>(work, 1));
    ForEachTask(DivideUp(count, grain), [&](size_t range) {
      for (size_t i = range * grain; i < std::min(count, (range + 1) * grain); ++i) task(i);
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
    const size_t share = RoundUp(values, kWidthStep);
    DELTAFIN_ASSERT(share <= scratch.size());
    const size_t threads = std::min(
        {pool.threads(), count, scratch.size() / share, DivideUp(count * work, kLeastTaskWork)});
    std::atomic<size_t> next = 0;
    ForEachTask(threads, [&](size_t thread) {
      for (size_t i = next++; i < count; i = next++) task(i, scratch.data() + thread * share);
    });
  }
};

}  // namespace deltafin::cpu
