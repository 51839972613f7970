#include "model/vision/position_table.h"

#include <algorithm>

#include "base/portable_math.h"
#include "tensor/bf16.h"

namespace deltafin {
namespace {

constexpr double kRotaryBase = 10000;

struct Neighbours {
  size_t low = 0;
  size_t high = 0;
  float fraction = 0;
};

Neighbours Locate(size_t index, size_t count, size_t entries) {
  const double place = std::max(0.0, (index + 0.5) * entries / count - 0.5);
  const auto low = static_cast<size_t>(place);
  return {low, std::min(low + 1, entries - 1), static_cast<float>(place - low)};
}

float Blend(float low, float high, float fraction) { return low + fraction * (high - low); }

}  // namespace

void PositionTable::Sample(image::PatchGrid image, size_t patch, std::span<float> out) const {
  const Neighbours rows = Locate(patch / image.columns, image.rows, grid.rows);
  const Neighbours columns = Locate(patch % image.columns, image.columns, grid.columns);
  for (size_t i = 0; i < out.size(); ++i) {
    const auto in_row = [&](size_t row) {
      const auto at = [&](size_t column) {
        return LoadBf16(bf16.data(), (row * grid.columns + column) * out.size() + i);
      };
      return Blend(at(columns.low), at(columns.high), columns.fraction);
    };
    out[i] = Blend(in_row(rows.low), in_row(rows.high), rows.fraction);
  }
}

void FillPatchCosSin(image::PatchGrid image, size_t patch, std::span<float> out) {
  const size_t row = patch / image.columns;
  for (size_t i = 0; i < out.size(); i += 4) {
    const double frequency = portable::Pow(kRotaryBase, -static_cast<double>(i) / out.size());
    for (const auto& [at, position] : {std::pair(i, patch % image.columns), {i + 2, row}}) {
      const portable::CosSin turn = portable::CosSinOf(position * frequency);
      out[at] = turn.cos;
      out[at + 1] = turn.sin;
    }
  }
}

}  // namespace deltafin
