#pragma once

#include <span>
#include <vector>

#include "draft/drafting.h"
#include "engine/sequence.h"

namespace deltafin {

// One sequence's rows in a pass: a prefill chunk, or one decode row and its drafts.
struct Part {
  Sequence* sequence = nullptr;
  size_t rows = 0;  // Drafts are not counted.
  size_t state_copies = 0;
  std::vector<TokenId> drafts;
};

// Runs a planned pass, adding drafts where they pay and fit, and gives each sequence its logits.
class PassRunner {
 public:
  // The references must outlive the runner.
  PassRunner(LoadedModel& model, StatsPublisher& stats, draft::Drafting drafting)
      : model_(model), stats_(stats), drafting_(std::move(drafting)) {}

  // Whether the pass and `besides` would fit if all resident weights were evicted.
  bool HasRoom(std::span<const Part> parts, const MemoryNeed& besides = {});
  // A failed pass does not throw: its sequences end with the error, or join retry groups.
  void Run(std::vector<Part> parts);

  draft::Drafting& drafting() { return drafting_; }

 private:
  void IsolateFailure(std::span<const Part> parts, const std::exception_ptr& error);
  void AddDrafts(std::vector<Part>& parts);
  MemoryNeed NeedOfTaps(std::span<const Part> parts);
  PassRequest MakeRequest(std::span<const Part> parts);
  void Distribute(std::span<const Part> parts, PassResult& result);

  LoadedModel& model_;
  StatsPublisher& stats_;
  draft::Drafting drafting_;
  uint64_t retry_groups_ = 0;
  bool have_drafts_failed_ = false;
};

}  // namespace deltafin
