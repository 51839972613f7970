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

// The vision encoder: turns an image's patches into prompt embeddings. Used between K3's passes.
class VisionTower {
 public:
  // Throws unless the files hold the tower, and a back end made for `widest_row` can run it. The
  // back end must outlive the tower.
  VisionTower(const VisionConfig& config, std::shared_ptr<const ModelFiles> files, Backend& backend,
              size_t widest_row);

  // Every tensor of the tower and its projector in a checkpoint.
  static std::vector<DenseTensor> ListTensors(const VisionConfig& config);

  // The memory for the weights and the activations, which grow linearly with the patches.
  MemoryNeed Need(image::PatchGrid grid) const;

  // Writes [merged groups of patches, text_hidden] to `out`, loading the weights if need be.
  // `on_progress` gets the share that is done, and may throw to cancel.
  void Encode(const image::Patches& patches, std::span<float> out,
              const std::function<void(double)>& on_progress);
  void Unload();

 private:
  struct Workspace {
    Rows sum;                // [patches, hidden]: the residual stream.
    Rows keys, values;       // [patches, attention_width]
    Rows cos_sin;            // [patches, head_dim]
    Rows pixels;             // [batch, 3 * patch_size^2, padded]
    Rows x;                  // [batch, hidden]
    Rows queries, attended;  // [batch, attention_width]
    Rows wide;               // [batch, mlp_hidden]
    Rows merged, hidden;     // [grid columns / merge_size, merged_width]
    Rows embeddings;         // [grid columns / merge_size, text_hidden]
  };

  Workspace LayOut(image::PatchGrid grid, Arena& arena) const;
  size_t WorkspaceBytes(image::PatchGrid grid) const;
  size_t HostBytes(image::PatchGrid grid) const;
  void Load();
  void Embed(const image::Patches& patches, const Workspace& space, size_t first, size_t rows);
  void FillKeysValues(size_t layer, const Workspace& space, size_t first, size_t rows);
  void RunLayer(size_t layer, const Workspace& space, size_t first, size_t rows);
  void Project(image::PatchGrid grid, const Workspace& space, std::span<float> out);
  // One third of wqkv: `part` is 0 for the queries, 1 for the keys and 2 for the values.
  WeightView Projection(size_t layer, size_t part) const;

  VisionConfig config_;
  std::shared_ptr<const ModelFiles> files_;
  Backend& backend_;
  size_t batch_rows_;
  DenseWeights weights_;
  PositionTable table_;
};

}  // namespace deltafin
