#pragma once

#include <functional>
#include <memory>
#include <span>

#include "cluster/messages.h"

namespace deltafin::cluster {

// Runs routed experts on a CPU, without a spine, and caches them in the RAM that is spare. Its
// owner decides when that cache must give way.
class ExpertHost {
 public:
  // The catalog and the reader must outlive this. `program_bytes` of the RAM budget are left for
  // the process's use outside the pools. Throws kOutOfMemory, with the budget that would do.
  ExpertHost(const Catalog& catalog, io::Reader& reader, std::unique_ptr<Backend> cpu,
             size_t cache_limit_bytes, size_t program_bytes = 0);

  // The spare RAM that a host needs to read at full speed, with no cache.
  static size_t AmpleBytes(const Catalog& catalog, const MemoryPool& ram);

  // Runs the jobs on `inputs` [rows, expert width]. Results come a message at a time, so they need
  // no room that grows with the prompt.
  void RunJobs(std::span<const ExpertJob> jobs, std::span<const float> inputs,
               const std::function<void(const Outputs&)>& deliver);

  LocalExperts& experts() { return experts_; }
  const Backend& backend() const { return *cpu_; }

 private:
  void RunBatch(std::span<const ExpertJob> jobs, std::span<const uint32_t> choices,
                std::span<const float> inputs, const std::function<void(const Outputs&)>& deliver);

  const ModelConfig& config_;
  std::unique_ptr<Backend> cpu_;
  Buffer program_reserve_;
  Loader loader_;
  LocalExperts experts_;
  std::vector<uint32_t> batch_rows_;  // 0, 1, 2 and so on.
  Buffer batch_inputs_, batch_outputs_;
};

}  // namespace deltafin::cluster
