#pragma once

// How the spine is cut, and what each piece takes in memory.

#include <cstddef>
#include <vector>

#include "format/catalog.h"
#include "tensor/spine_form.h"

namespace deltafin {

// Some rows of a spine matrix: the unit that is placed, read and leased.
struct SpinePiece {
  TensorId id;
  size_t first_row = 0;
  StoredWeights stored;
  // How it lies in a home in host memory. Until it has been packed, its escapes are a forecast.
  WeightLayout kept;

  const MatrixShape& stored_shape() const { return stored.layout.matrices[0].shape; }
  const MatrixShape& kept_shape() const { return kept.matrices[0].shape; }
  bool is_recoded() const { return kept_shape().encoding != stored_shape().encoding; }
  // Then it is recoded even without a home. All other encodings give the same bits.
  bool is_rounded() const { return kept_shape().encoding == Encoding::kInt8; }

  // The most that it takes on its way in: of the host's memory, and of a separate device's.
  size_t StagingBytes(bool is_uploaded) const;
  size_t DeviceStagingBytes() const;

  // For a piece whose packing has found that many escapes, and too little room for them.
  void KeepWithEscapes(size_t escapes);
};

// The matrices in their order of use, cut into pieces of at most `piece_bytes` where they can be.
// The cuts depend on no budget or form, because a back end may sum by the shape of the weights.
std::vector<SpinePiece> CutSpine(const Catalog& catalog, size_t piece_bytes, SpineForm form);

}  // namespace deltafin
