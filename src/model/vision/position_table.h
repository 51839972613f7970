#pragma once

#include <span>
#include <vector>

#include "image/preprocess.h"

namespace deltafin {

// The vision tower's learned position embeddings, which are stretched over each image's grid.
struct PositionTable {
  image::PatchGrid grid;
  std::vector<std::byte> bf16;  // [row, column, width]

  // Interpolates one patch's embedding bilinearly. `out` has the table's width.
  void Sample(image::PatchGrid image, size_t patch, std::span<float> out) const;
};

// Writes a patch's 2D RoPE for Backend::ApplyRope: pairs rotate by column and row alternately.
void FillPatchCosSin(image::PatchGrid image, size_t patch, std::span<float> out);

}  // namespace deltafin
