#pragma once

#include <memory>

#include "model/model.h"
#include "open/weights_mark.h"

namespace deltafin {

namespace cluster {
class Cluster;
class Link;
}  // namespace cluster

struct LoadOptions {
  // The RAM that the process takes outside the pools.
  size_t program_bytes = 0;
  // The longest sequence for which room must be left.
  size_t context = 1;
  WeightOptions weights;
};

// A model with all that it runs on: catalog, reader, back end, weights and cluster. Loading reads
// only the norms and biases; the rest of the spine arrives during the first pass.
class LoadedModel {
 public:
  LoadedModel(Catalog catalog, std::unique_ptr<io::Disk> disk, std::unique_ptr<Backend> backend,
              const LoadOptions& options);
  ~LoadedModel();

  // Makes this rank 0, before the first pass. Routed experts then run on all ranks. Throws, naming
  // the rank or the share, if they cannot.
  void Lead(std::shared_ptr<cluster::Link> link, const WeightsMark& mark);

  SequenceState NewSequence() { return {config(), *backend_}; }

  // The memory for one sequence of `length`, with a pass over its last `rows`.
  MemoryNeed NeedOfPass(size_t rows, size_t length);

  // The longest lone sequence that the model and the budgets allow.
  size_t longest_context() const { return longest_context_; }
  // Throws kOutOfMemory, with that limit and the budget that would do, unless they hold `length`.
  void RequireContext(size_t length);
  // RequireContext for any need, taken as alone in memory. Any thread may call both.
  void RequireRoom(const MemoryNeed& need, std::string_view purpose);

  const Catalog& catalog() const { return catalog_; }
  const ModelConfig& config() const { return catalog_.config; }
  Backend& backend() { return *backend_; }
  const io::Reader& reader() const { return reader_; }
  Weights& weights() { return weights_; }
  Model& model() { return model_; }
  // Null for a model that runs alone.
  cluster::Cluster* cluster() { return cluster_.get(); }

 private:
  void MeasureRoom();

  Catalog catalog_;
  std::unique_ptr<Backend> backend_;
  Buffer program_reserve_;
  io::Reader reader_;
  Weights weights_;
  Model model_;
  std::unique_ptr<cluster::Cluster> cluster_;
  size_t longest_context_ = 0;
  std::vector<size_t> bare_bytes_;  // Each tier's use with no sequence and no resident weights.
};

}  // namespace deltafin
