#include "draft/dspark_drafter.h"

#include <cmath>

#include "base/fail.h"

namespace deltafin::draft {
namespace {

DsparkConfig Checked(DsparkConfig config, const ModelFiles& files, const ModelConfig& target) {
  if (config.hidden != target.hidden || config.vocab != target.vocab ||
      config.target_layers != target.layers()) {
    Fail(ErrorKind::kUnsupported,
         "{} is for a model of {} layers, width {} and {} tokens, and this one has {}, {} and {}",
         files.name(), config.target_layers, config.hidden, config.vocab, target.layers(),
         target.hidden, target.vocab);
  }
  RequireWithinScratch(
      files, target.WidestRow(), config.mla.cache_dim(),
      std::max({config.tap_layers.size() * config.hidden, config.mlp_hidden, config.query_rank,
                config.markov_rank, config.mla.heads * config.mla.cache_dim()}));
  return config;
}

}  // namespace

DsparkDrafter::DsparkDrafter(DsparkConfig config, const std::shared_ptr<const ModelFiles>& files,
                             LoadedModel& model)
    : model_(model),
      dspark_(Checked(std::move(config), *files, model.config()), files, model.backend()) {}

MemoryNeed DsparkDrafter::NeedToPropose(const DraftText& text) const {
  return Need(dspark_.BytesToDraft(), *text.cache, text.tokens.size() - 1, Dspark::kBlockRows);
}

MemoryNeed DsparkDrafter::NeedToObserve(const DraftCache& cache, size_t first, size_t rows) const {
  return Need(dspark_.BytesToObserve(), cache, first, rows);
}

MemoryNeed DsparkDrafter::Need(size_t weight_bytes, const DraftCache& cache, size_t first,
                               size_t rows) const {
  return {weight_bytes +
              cache.GrowthBytes(cache_shape(), model_.backend().memory(), first, first + rows),
          weight_bytes > 0 ? dspark_.staging_bytes() : 0};
}

Proposal DsparkDrafter::Propose(const DraftText& text) {
  const Dspark::Block block = dspark_.Draft(text.tokens.back(), text.tokens.size() - 1, text.most,
                                            *text.cache, model_.model());
  Proposal proposal;
  for (size_t i = 0; i < block.tokens.size(); ++i) {
    proposal.push_back({block.tokens[i], 1 / (1 + std::exp(-block.confidence_logits[i]))});
  }
  return proposal;
}

}  // namespace deltafin::draft
