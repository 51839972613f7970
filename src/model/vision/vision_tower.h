#pragma once

#include <functional>
#include <memory>
#include <span>

#include "format/config/vision_config.h"
#include "image/preprocess.h"
#include "model/arena.h"
#include "model/dense_weights.h"
#include "model/vision/position_table.h"
#include "weights/memory_plan.h"

namespace deltafin {

// Turns an image's patches into rows of the prompt. It is used between K3's passes.
class VisionTower {
 public:
  // Throws unless the files have it, and a back end made for `widest_row` can run it. The back end
  // must outlive it.
  VisionTower(const VisionConfig& config, std::shared_ptr<const ModelFiles> files, Backend& backend,
              size_t widest_row);

  // All that a checkpoint has of it.
  static std::vector<DenseTensor> ListTensors(const VisionConfig& config);

  // The weights, and the activations for that grid, which are linear in its patches.
  MemoryNeed Need(image::PatchGrid grid) const;

  // `out` gets text_hidden values for each merged group of patches. The weights are loaded if need
  // be. `on_progress` gets the share that is done, and may throw to stop it.
  void Encode(const image::Patches& patches, std::span<float> out,
              const std::function<void(double)>& on_progress);
  void Unload();

 private:
  struct Space {
    Rows sum, keys, values, cos_sin;          // Of all patches.
    Rows pixels, x, queries, attended, wide;  // Of a batch.
    Rows merged, hidden, embeddings;          // Of one row of groups.
  };

  Space LayOut(image::PatchGrid grid, Arena& arena) const;
  size_t SpaceBytes(image::PatchGrid grid) const;
  size_t HostBytes(image::PatchGrid grid) const;
  void Load();
  void Embed(const image::Patches& patches, const Space& space, size_t first, size_t rows);
  void NoteKeys(size_t layer, const Space& space, size_t first, size_t rows);
  void Advance(size_t layer, const Space& space, size_t first, size_t rows);
  void Project(image::PatchGrid grid, const Space& space, std::span<float> out);
  // 0 for the queries, 1 for the keys and 2 for the values.
  WeightView Projection(size_t layer, size_t part) const;

  VisionConfig config_;
  std::shared_ptr<const ModelFiles> files_;
  Backend& backend_;
  size_t batch_rows_;
  DenseWeights weights_;
  PositionTable table_;
};

}  // namespace deltafin
