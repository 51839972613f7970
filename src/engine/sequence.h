#pragma once

#include <optional>
#include <vector>

#include "base/stopwatch.h"
#include "draft/drafter.h"
#include "engine/generate.h"
#include "engine/images/vision_encoder.h"
#include "engine/prefix_cache/prefix_cache.h"

namespace deltafin {

// One request on its way: its tokens so far and, while it runs, their state. It saves its own
// prefixes. Whatever goes wrong within it only ends it, with the error in its outcome.
class Sequence {
 public:
  // `prefixes` may be null. It and the model must outlive the job.
  Sequence(uint64_t number, GenerateRequest generation, LoadedModel& model, PrefixCache* prefixes);

  // Takes a state, from the longest saved prefix. If that is the whole prompt, a token comes at
  // once.
  void Start();
  // After that, for the images that the prefix does not cover. `meanwhile` is called as it goes.
  void EncodeImages(VisionEncoder& encoder, const std::function<void()>& meanwhile);
  std::span<const PromptImage> unseen_images() const;
  // Gives its state up, saving it if it can, until it is started again.
  void Suspend();
  void SaveAlsoAt(size_t length);
  // After a shared pass has failed on its next `rows`. Until it has got past those, it shares
  // passes only with the jobs of the same trial.
  void PutOnTrial(uint64_t trial, size_t rows);
  std::optional<uint64_t> trial() const {
    return computed_rows() < trial_end_ ? std::optional(trial_) : std::nullopt;
  }
  // A pass that fails leaves the states of its jobs unsound.
  bool has_sound_state() const { return state_ && state_->is_intact(); }

  // While it decodes.
  draft::DraftText TextToContinue();
  DraftCache& draft_cache() { return state().draft_cache(); }
  // Returns whether it had one.
  bool DropDraftCache();

  // The next `rows` and then the drafts, with copies of the state at the first `most_copies` of its
  // save points.
  Segment MakeSegment(size_t rows, size_t most_copies, std::span<const TokenId> drafts);
  // The lengths to be saved that lie before the last of the next `rows`, which needs no copy.
  std::span<const size_t> SavePointsWithin(size_t rows) const;
  void ReportProgress(size_t rows, size_t layer, double share) const;
  struct Verdict {
    size_t accepted = 0;
    size_t kept_drafts = 0;  // The same, but for one that ended the text.
  };
  // After its pass, with those of its last row and of each draft. It draws a token from each as if
  // that had been a pass of its own, for as long as the drafts prove right.
  Verdict TakeLogits(std::span<const float> logits, std::span<const TokenId> drafts);
  // Later, so that no token waits for the disk.
  void SaveAfterPass(std::span<SequenceState> copies, std::span<const float> logits);

  void Cancel();
  void Fail(const std::exception_ptr& error);
  // Frees its state, and hands the outcome over.
  void Close();

  uint64_t number() const { return number_; }
  const Cancellation* cancellation() const { return generation_.cancellation; }
  bool has_ended() const { return has_ended_; }
  bool is_decoding() const { return pending_rows() == 1 && !outcome_.tokens.empty(); }
  std::span<const TokenId> tokens() const { return tokens_; }
  SequenceInput input() const { return {tokens_, generation_.images, generation_.prefix_scope}; }
  const Requester& requester() const { return generation_.requester; }
  size_t computed_rows() const { return state_ ? state_->length() : 0; }
  size_t pending_rows() const { return tokens_.size() - computed_rows(); }
  size_t tokens_to_come() const { return generation_.max_new - outcome_.tokens.size(); }
  // What so many more rows would add to the back end's memory.
  size_t GrowthBytes(size_t rows) const;
  size_t TentativeBytes(size_t rows) const { return state_ ? state_->TentativeBytes(rows) : 0; }

 private:
  template <typename Action>
  void Guard(const Action& action);
  SequenceState& state();
  bool IsSavePoint(size_t length) const;
  void ReportRoutes(size_t end);
  void Deliver(std::span<const float> logits);
  void SaveState(std::span<const float> logits, bool is_only_progress);
  void ForgetProgress();
  void End(Ending ending);

  uint64_t number_;
  GenerateRequest generation_;
  LoadedModel& model_;
  PrefixCache* prefixes_;
  std::vector<TokenId> tokens_;  // The prompt's, and then the reply's.
  size_t prompt_size_;
  std::optional<SequenceState> state_;
  std::vector<ImageRows> seen_;  // Until they have been computed.
  size_t restored_rows_ = 0;
  size_t progress_saved_at_ = 0;  // A prefix that is saved only until it has got further.
  uint64_t trial_ = 0;
  size_t trial_end_ = 0;

  Buffer routes_reserve_;
  std::vector<std::vector<uint32_t>> routes_;  // Of the last pass, for each routed layer.
  size_t pass_start_ = 0;
  size_t routed_positions_ = 0;

  Stopwatch clock_;
  GenerateResult outcome_;
  bool has_started_ = false;
  bool has_ended_ = false;
};

}  // namespace deltafin
