#pragma once

#include <utility>

#include "draft/drafter.h"

namespace deltafin::measure {

struct DraftScript {
  size_t prompt_tokens = 0;
  std::vector<TokenId> reply;  // What the model will write.
  size_t vocab = 0;
  // The chance that a draft is right if those before it are: one for any depth, or one for each.
  std::vector<double> acceptance;
  size_t bytes = 0;  // Memory to hold, standing for a drafter's weights.
};

// A drafter that is right as often as its script says, and gives no sign of when.
class ScriptedDrafter final : public draft::Drafter {
 public:
  // The pool must outlive the drafter.
  ScriptedDrafter(DraftScript script, MemoryPool& pool);

  std::string name() const override { return "the scripted drafter"; }
  MemoryNeed NeedToPropose(const draft::DraftText& text) const override;
  draft::Proposal Propose(const draft::DraftText& text) override;
  size_t held_bytes() const override { return weights_.size(); }
  bool Unload() override { return static_cast<bool>(std::exchange(weights_, {})); }

  // Where the last proposal first departs from the reply.
  size_t first_wrong_position() const { return first_wrong_position_; }

 private:
  DraftScript script_;
  std::vector<std::vector<bool>> is_right_;  // [acceptance, token of the reply]
  MemoryPool& pool_;
  Buffer weights_;
  size_t first_wrong_position_ = SIZE_MAX;
};

}  // namespace deltafin::measure
