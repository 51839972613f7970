#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "base/memory_pool.h"
#include "engine/generate.h"
#include "engine/options.h"
#include "io/reader/reader.h"

namespace deltafin {

namespace draft {
class Drafting;
}
class ImageIntake;
class LoadedModel;
class SavedHeat;
class Scheduler;
class VisionEncoder;

// Totals since loading.
struct EngineStats {
  using Drive = io::DriveUse;
  struct Tier {
    bool is_vram = false;
    size_t budget_bytes = 0;
    size_t spine_bytes = 0;
    size_t expert_bytes = 0;
    size_t other_bytes = 0;
  };
  // Of a job. The traffic is rank 0's with it.
  struct Rank {
    std::string host, share, device;
    uint64_t expert_uses = 0;
    uint64_t expert_hits = 0;
    uint64_t expert_reads = 0;
    uint64_t expert_bytes_read = 0;
    uint64_t sent_bytes = 0;
    uint64_t received_bytes = 0;
  };
  std::string device;
  SpineForm spine = SpineForm::kExact;
  CacheType cache_type = CacheType::kF32;
  bool is_verified = false;  // A digest has covered every byte of the weights.
  std::vector<double> pace_gb_s;
  uint64_t passes = 0;
  uint64_t drafted = 0;
  uint64_t accepted = 0;
  uint64_t expert_uses = 0;
  uint64_t expert_hits = 0;
  uint64_t expert_reads = 0;  // Wrong guesses included.
  uint64_t expert_bytes_read = 0;
  uint64_t experts_fetched = 0;  // From the hub.
  uint64_t fetched_bytes = 0;
  uint64_t guesses = 0;
  uint64_t prefetches_used = 0;
  // The time during which an expert or an embedding row was awaited, and what those reads
  // delivered.
  double demand_s = 0;
  uint64_t demand_bytes = 0;
  uint64_t spine_bytes_read = 0;
  uint64_t uploaded_bytes = 0;
  size_t ram_budget_bytes = 0;
  std::vector<Tier> tiers;    // As they are now.
  std::vector<Drive> drives;  // This process's.
  std::vector<Rank> ranks;    // Empty if it runs alone. The experts' counts above are of all.
};

// Token ids in, token ids out, for any number of requests. One thread uses it at a time, but any
// may call Check, RequireRoomFor, images, longest_context, DriveStats and HasModelChanged.
class Engine {
 public:
  // These keep prefixes and the experts' heat in the cache folder.
  explicit Engine(const EngineOptions& options);
  Engine(std::unique_ptr<LoadedModel> model, const EngineOptions& options);
  // It saves nothing, takes no images, and has no drafters but those of `drafting`.
  explicit Engine(std::unique_ptr<LoadedModel> model, size_t parallel = 1);
  Engine(std::unique_ptr<LoadedModel> model, size_t parallel, draft::Drafting drafting);
  ~Engine();

  // Throws kInvalidInput for a prompt that is empty, too long or has an unknown id, and
  // kOutOfMemory for one that the budgets cannot hold. Running out of either later only ends the
  // text.
  void Check(const GenerateRequest& request) const;
  // Throws kOutOfMemory if the budgets could not hold even a prompt of that image alone.
  void RequireRoomFor(const PromptImage& image) const;
  // Checks a request, and queues it.
  void Submit(GenerateRequest request);
  // Lets requests join and leave, and runs one pass. If a shared pass fails, its requests are
  // retried, and only one that also fails by itself ends with the error. `meanwhile` is called
  // several times in each layer, and may use the const functions. Throws like RequireRanks.
  void Step(const std::function<void()>& meanwhile = {});
  // Throws kNetwork once a rank of the job is lost, after which nothing more can run.
  void RequireRanks() const;
  // Takes so much of the RAM budget for the caller, in place of what it took before. Throws
  // kOutOfMemory if no request could then run.
  void SetAside(size_t bytes, std::string_view purpose);
  // Submits, and steps until that request has ended. Throws its error.
  GenerateResult Generate(GenerateRequest request);

  const ImageIntake& images() const;
  size_t unfinished() const;
  size_t parallel() const;
  // Changes with whatever can change a logit: the weights, and the arithmetic.
  uint64_t Signature() const { return signature_; }
  size_t longest_context() const;
  size_t vocabulary_size() const;
  EngineStats Stats() const;
  std::vector<EngineStats::Drive> DriveStats() const;
  // Whether a request has found that the model's files changed, after which none can succeed.
  bool HasModelChanged() const;

 private:
  std::unique_ptr<LoadedModel> model_;
  std::unique_ptr<SavedHeat> saved_heat_;
  std::unique_ptr<VisionEncoder> encoder_;
  std::unique_ptr<Scheduler> scheduler_;
  Buffer set_aside_;
  SpineForm spine_ = SpineForm::kBf16;
  std::vector<double> pace_gb_s_;
  io::ReadDemand demand_of_loading_;
  uint64_t signature_ = 0;
  std::string device_;
};

}  // namespace deltafin
