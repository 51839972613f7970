#pragma once

#include <functional>
#include <span>
#include <vector>

#include "draft/drafting.h"
#include "engine/sequence.h"

namespace deltafin {

// A job's share of a pass.
struct Part {
  Sequence* sequence = nullptr;
  size_t rows = 0;  // Of its own tokens.
  size_t state_copies = 0;
  std::vector<TokenId> drafts;
};

struct PassCounts {
  uint64_t passes = 0;
  uint64_t drafted = 0;
  uint64_t accepted = 0;
};

// Runs the passes that are planned, with drafts where they pay and fit, and hands each job its
// result.
class PassRunner {
 public:
  // The model must outlive it.
  PassRunner(LoadedModel& model, draft::Drafting drafting)
      : model_(model), drafting_(std::move(drafting)) {}

  // Whether they would fit, with that much more, if all kept weights gave way.
  bool HasRoom(std::span<const Part> parts, const MemoryNeed& besides = {});
  // A failure is not thrown. It ends the jobs, or puts them on trial.
  void Run(std::vector<Part> parts, const std::function<void()>& meanwhile);

  draft::Drafting& drafting() { return drafting_; }
  const PassCounts& counts() const { return counts_; }

 private:
  void Blame(std::span<const Part> parts, const std::exception_ptr& error);
  void AddDrafts(std::vector<Part>& parts);
  MemoryNeed NeedOfTaps(std::span<const Part> parts);
  PassRequest MakeRequest(std::span<const Part> parts, const std::function<void()>& meanwhile);
  void Distribute(std::span<const Part> parts, PassResult& result);

  LoadedModel& model_;
  draft::Drafting drafting_;
  PassCounts counts_;
  uint64_t trials_ = 0;
  bool have_drafts_failed_ = false;
};

}  // namespace deltafin
