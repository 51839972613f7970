#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "format/config/drafter_config.h"
#include "model/arena.h"
#include "model/dense_weights.h"
#include "model/drafters/draft_cache.h"

namespace deltafin {

// A drafter's pre-norm transformer layers. A subclass supplies their kind of attention. The caller
// owns the weights, the workspace and the cache, and prepares the cache for the rows.
class LayerStack {
 public:
  static constexpr size_t kBatchRows = 64;

  // `prefix` comes before "layers." in the tensors' names. The back end must outlive the stack.
  static std::unique_ptr<LayerStack> Make(const DenseConfig& config, const std::string& prefix,
                                          Backend& backend);
  virtual ~LayerStack() = default;

  const DraftCache::Shape& cache_shape() const { return cache_shape_; }
  // Whether a row's result is independent of the rows after it.
  virtual bool is_causal() const = 0;

  // Both append: the first the tensors that make the cache's entries, and the second the rest.
  void ListEntryTensors(std::vector<DenseTensor>& tensors) const;
  void ListOtherTensors(std::vector<DenseTensor>& tensors) const;
  // Takes the workspace, for a Run of `most_rows`, which are at most kBatchRows.
  void LayOut(Arena& arena, size_t most_rows);

  // Makes every layer's entries from the same rows, at most kBatchRows, from position `first` on.
  void WriteContext(const DenseWeights& entry_weights, Rows context, size_t first,
                    const DraftCache& cache);
  // Takes the residual stream `sum`, whose first row is at position `first`, through all layers.
  void Run(const DenseWeights& entry_weights, const DenseWeights& other_weights, size_t first,
           const DraftCache& cache, Rows sum);

 protected:
  // One layer's work on the rows from position `first` on.
  struct Step {
    const DenseWeights& weights;
    size_t layer;
    size_t first;
    const DraftCache& cache;
    Rows cos_sin;
  };

  LayerStack(DenseConfig config, std::string prefix, const DraftCache::Shape& cache_shape,
             Backend& backend);

  const DenseConfig& config() const { return config_; }
  Backend& backend() const { return backend_; }
  std::string AttentionName(size_t layer, std::string_view part) const;
  WeightView Matrix(const Step& step, std::string_view part) const;
  // An RMS norm in place.
  void Normalize(const Step& step, std::string_view part, Rows x) const;

 private:
  virtual std::vector<DenseTensor> EntryTensors(size_t layer) const = 0;
  // Those that Attend uses, and o_proj.
  virtual std::vector<DenseTensor> QueryTensors(size_t layer) const = 0;
  virtual void LayOutAttention(Arena& arena, size_t most_rows) = 0;
  virtual void WriteEntries(const Step& step, Rows x) = 0;
  // Returns the input of o_proj. The rows' own entries are in the cache already.
  virtual Rows Attend(const Step& step, Rows x) = 0;

  std::string LayerName(size_t layer) const;
  Rows TurnsFrom(size_t first, size_t rows);

  DenseConfig config_;
  std::string prefix_;
  DraftCache::Shape cache_shape_;
  Backend& backend_;
  Rows cos_sin_;  // [kBatchRows, 2 * frequencies]
  DenseMlp mlp_;
};

// LayerStack::Make calls the one that suits the config.
std::unique_ptr<LayerStack> MakeMlaStack(const DenseConfig& config, const std::string& prefix,
                                         Backend& backend);
std::unique_ptr<LayerStack> MakeGqaStack(const DenseConfig& config, const std::string& prefix,
                                         Backend& backend);

}  // namespace deltafin
