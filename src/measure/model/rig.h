#pragma once

// The rig emulates a model of any size on a few GB of drive: its layers and experts share a pool of
// synthetic weights. They are packed, striped and checked as in a store, and the engine cannot tell
// that they repeat, so each takes its own place in memory.

#include <array>
#include <cstddef>
#include <filesystem>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <span>
#include <string>

#include "format/catalog.h"
#include "io/files/file.h"
#include "open/expert_form.h"
#include "store/layout/item.h"

namespace deltafin::measure {

inline constexpr size_t kRigLayers = 93;
inline constexpr std::array kRigPaceGbS = {6.8, 3.55, 3.55, 2.85};

// The real config with `layers` layers. The vocabulary shrinks alike, so the head keeps its share.
std::string RigConfigJson(size_t layers, ModelFamily family = ModelFamily::kK3);
ModelConfig RigConfig(size_t layers, ModelFamily family = ModelFamily::kK3);
// Scales a memory budget for all of K3 down to `layers`. The first 3 GB are not scaled, because the
// program, the driver and the staging buffers take as much for any number of layers.
size_t ScaleBudget(size_t bytes, size_t layers);

class EmulatedRig {
 public:
  // Writes the pool to an unnamed file in `folder`, with the same experts in each of `forms`.
  // `progress` gets the share that is done.
  EmulatedRig(ModelConfig config, const std::set<ExpertForm>& forms, std::filesystem::path folder,
              size_t threads, const std::function<void(double)>& progress);

  // Stripes one copy of the model over drives of those rates, and describes where it lies. All are
  // the pool's one file, so only pacing makes them several. The pool must have that form.
  std::string Stripe(ExpertForm form, std::span<const double> gb_s, size_t threads) const;
  // The model that Stripe has described, in any process that has the rig's file. K3.1's pool also
  // holds K3.
  static Catalog Open(const ModelConfig& config, const std::filesystem::path& folder,
                      const std::shared_ptr<io::File>& file, const std::string& striping);
  const std::shared_ptr<io::File>& file() const { return file_; }

  // Tensors with equal keys share one entry of the pool. A matrix's role is not part of its key.
  struct Key {
    enum class Kind { kMatrix, kValues, kExpert } kind;
    Role role = Role::kEmbedding;  // Only for kValues.
    size_t rows = 0;               // For kExpert, its number in the pool.
    size_t cols = 0;
    double escapes_per_1024 = 0;  // Only for kMatrix.
    auto operator<=>(const Key&) const = default;
  };

 private:
  struct Pooled {
    std::optional<ExpertForm> form;  // Only for an expert.
    store::Item item;                // Without stripes.
    io::Extent payload;
  };

  ModelConfig config_;
  std::filesystem::path folder_;
  std::shared_ptr<io::File> file_;
  std::multimap<Key, Pooled> pool_;
};

}  // namespace deltafin::measure
