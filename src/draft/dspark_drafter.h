#pragma once

#include "draft/drafter.h"
#include "model/drafters/dspark.h"
#include "runtime/loaded_model.h"

namespace deltafin::draft {

class DsparkDrafter final : public Drafter {
 public:
  // Throws unless the DSpark weights were made for `model`, which must outlive the drafter.
  DsparkDrafter(DsparkConfig config, const std::shared_ptr<const ModelFiles>& files,
                LoadedModel& model);

  std::string name() const override { return "DSpark"; }
  MemoryNeed NeedToPropose(const DraftText& text) const override;
  Proposal Propose(const DraftText& text) override;

  std::span<const size_t> tap_layers() const override { return dspark_.config().tap_layers; }
  DraftCache::Shape cache_shape() const override { return dspark_.cache_shape(); }
  MemoryNeed NeedToObserve(const DraftCache& cache, size_t first, size_t rows) const override;
  void Observe(Taps taps, size_t first, DraftCache& cache) override {
    dspark_.Observe(taps, first, cache);
  }

  size_t held_bytes() const override { return dspark_.held_body_bytes(); }
  // A resting DSpark goes on observing, since only K3 could fill a gap in its cache.
  void Rest() override { dspark_.UnloadBody(); }
  bool Unload() override { return dspark_.UnloadAll(); }

 private:
  MemoryNeed Need(size_t weight_bytes, const DraftCache& cache, size_t first, size_t rows) const;

  LoadedModel& model_;
  Dspark dspark_;
};

}  // namespace deltafin::draft
