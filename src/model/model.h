#pragma once

#include "model/k3/workspace.h"
#include "model/model_ends.h"
#include "model/pass.h"
#include "weights/weights.h"

namespace deltafin {

// K3's text model. One thread uses it at a time, and its arguments must outlive it.
class Model final : public ModelEnds {
 public:
  Model(const ModelConfig& config, Backend& backend, Weights& weights, RoutedExperts& experts)
      : config_(config), backend_(backend), weights_(weights), experts_(&experts) {}

  // Replaces the routed experts, between passes. They must outlive their use, and take that much
  // RAM for each row of a pass.
  void set_experts(RoutedExperts& experts, size_t ram_bytes_per_row = 0) {
    SizeWorkspace({});
    experts_ = &experts;
    expert_bytes_per_row_ = ram_bytes_per_row;
  }

  // Runs one pass. Bad rows throw kInvalidInput, and a lack of memory kOutOfMemory, before any
  // state changes. After any other failure the states must be discarded, unless their segment was
  // tentative. So must that of a segment which dropped out.
  PassResult Run(const PassRequest& request);

  // Keeps the first `rows` of a tentative pass, which may be none, and forgets the rest.
  void Commit(SequenceState& state, size_t rows);

  void Embed(std::span<const TokenId> tokens, Rows out) override;
  void ApplyHead(Rows x, Rows logits) override;

  // The memory that a pass takes, beside the sequences' states.
  static MemoryNeed PassNeed(const ModelConfig& config, const MemoryPool& pool,
                             const PassSize& size);

  // PassNeed for this model, with what its routed experts take for each row.
  MemoryNeed PassNeed(const PassSize& size) const;
  // The RAM that a pass's taps take.
  size_t TapBytes(size_t rows, size_t layers) const;

  // Whether a pass of that size would fit, with `besides`, if all resident weights were freed.
  bool HasRoom(const PassSize& size, const MemoryNeed& besides);
  bool HasRoom(const PassSize& size, size_t state_bytes) {
    return HasRoom(size, MemoryNeed{state_bytes});
  }

 private:
  PassSize Validate(const PassRequest& request) const;
  void SizeWorkspace(const PassSize& size);
  void Embed(const PassRequest& request);

  const ModelConfig& config_;
  Backend& backend_;
  Weights& weights_;
  RoutedExperts* experts_;
  size_t expert_bytes_per_row_ = 0;
  // Kept while passes have one size, as they do in decoding.
  PassSize size_;
  Buffer workspace_memory_;
  Buffer host_reserve_;
  Workspace workspace_;
};

}  // namespace deltafin
