#pragma once

#include <cstddef>
#include <map>
#include <string>
#include <vector>

#include "base/matrix.h"
#include "format/config.h"
#include "format/schema.h"
#include "io/disk.h"
#include "io/read_plan.h"

namespace deltafin {

// Where matrices lie in one piece of memory.
struct Image {
  struct Matrix {
    MatrixShape shape;
    size_t values = 0;
    size_t scales = 0;
  };
  std::vector<Matrix> matrices;
  size_t bytes = 0;
};

// Weights that are read together, and the image that the reads give.
struct StoredWeights {
  std::vector<BlockRead> reads;
  Image image;
};

struct StoredTensor {
  Extent extent;
  bool is_f32 = false;  // Otherwise BF16.
};

// Where each tensor and each expert of a model lies on the drives. It is complete: everything that
// the config calls for is there, with the right shape.
struct Catalog {
  ModelConfig config;
  FileTable table;
  std::map<TensorId, StoredTensor> spine;
  Encoding expert_encoding = Encoding::kMxfp4;
  std::vector<Extent> expert_extents;  // Indexed by ExtentIndex.

  // Routed experts are numbered from 0 through all layers.
  size_t expert_count() const { return config.routed_layers() * config.router.experts; }
  size_t ExpertNumber(size_t layer, size_t expert) const {
    return (layer - config.dense_layers) * config.router.experts + expert;
  }
  static size_t ExtentIndex(size_t expert_number, size_t matrix, bool is_scales) {
    return (expert_number * kExpertMatrices + matrix) * 2 + (is_scales ? 1 : 0);
  }

  StoredWeights LocateRows(const TensorSpec& matrix, size_t first_row, size_t rows) const;
  StoredWeights LocateExpert(size_t expert_number) const;
  // No expert's image is larger.
  size_t LargestExpertImage() const;
};

}  // namespace deltafin
