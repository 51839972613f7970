#pragma once

#include <functional>
#include <memory>
#include <span>

#include "cluster/messages.h"

namespace deltafin::cluster {

struct HostBudget {
  size_t ram_bytes = 0;
  size_t program_bytes = 0;  // The part of it that the process takes outside the pool.
  size_t expert_cache_bytes = SIZE_MAX;
};

// Routed experts without a spine, on a CPU. All that is spare of its budget caches them.
class ExpertHost {
 public:
  // The catalog and the reader must outlive it. Throws kOutOfMemory, with the budget that would do.
  ExpertHost(const Catalog& catalog, io::Reader& reader, std::unique_ptr<Backend> cpu,
             const HostBudget& budget);
  ExpertHost(const ExpertHost&) = delete;
  ExpertHost& operator=(const ExpertHost&) = delete;
  ~ExpertHost() { cpu_->memory().set_reclaimer(nullptr); }

  // A budget with which it reads at full speed, and caches nothing.
  static size_t AmpleBytes(const Catalog& catalog, const MemoryPool& pool);

  // Between calls: room for the next one's inputs, for which cached experts give way.
  std::span<float> MakeRoomForInputs(size_t rows);
  // Runs the jobs on those inputs. Results come a message at a time, so they need no room that
  // grows with the prompt.
  void RunJobs(std::span<const ExpertJob> jobs, const std::function<void(const Outputs&)>& deliver);

  LocalExperts& experts() { return experts_; }
  const Backend& backend() const { return *cpu_; }

 private:
  void RunBatch(std::span<const ExpertJob> jobs, std::span<const uint32_t> choices,
                const std::function<void(const Outputs&)>& deliver);

  const ModelConfig& config_;
  std::unique_ptr<Backend> cpu_;
  Buffer program_reserve_;
  Loader loader_;
  LocalExperts experts_;
  std::vector<uint32_t> batch_rows_;  // 0, 1, 2 and so on.
  Buffer batch_inputs_, batch_outputs_;
  Buffer inputs_;
};

}  // namespace deltafin::cluster
