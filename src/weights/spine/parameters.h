#pragma once

#include <map>

#include "compute/backend.h"
#include "format/catalog.h"
#include "io/reader/reader.h"

namespace deltafin {

// The spine's norms, biases and other small tensors, always resident as F32, in the form that the
// back end takes: a residual mix's probe has its norm folded in, and KDA's are behind Kda().
class Parameters {
 public:
  Parameters(const Catalog& catalog, io::Reader& reader, Backend& backend);

  static size_t Bytes(const ModelConfig& config);

  const float* Get(size_t layer, Role role) const { return places_.at({layer, role}); }
  KdaWeights Kda(size_t layer) const;
  // On the host, where experts are chosen.
  std::span<const float> RouterBias(size_t layer) const { return router_biases_.at(layer); }

 private:
  Buffer memory_;
  std::map<TensorId, const float*> places_;
  std::map<size_t, std::vector<float>> router_biases_;
};

}  // namespace deltafin
