#pragma once

#include <span>
#include <vector>

#include "image/preprocess.h"

namespace deltafin {

// The tower's learnt positions, which are stretched over each image's grid.
struct PositionTable {
  image::PatchGrid grid;
  std::vector<std::byte> bf16;  // [row, column, width]

  // Bilinearly, for that patch of `image`. `out` has the table's width.
  void Sample(image::PatchGrid image, size_t patch, std::span<float> out) const;
};

// The cosines and sines that turn a head of that patch, as Backend::ApplyRope takes them: pairs
// turn by the column and by the row in turn.
void FillPatchTurns(image::PatchGrid image, size_t patch, std::span<float> out);

}  // namespace deltafin
