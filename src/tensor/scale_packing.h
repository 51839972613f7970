#pragma once

// Packs MXFP4 scale bytes to just over 2 bits each, losslessly. See docs/internals/formats.md.

#include <cstddef>
#include <span>
#include <vector>

namespace deltafin {

// The most by which packed scales are longer than the scales.
inline constexpr size_t kMostScaleGrowthBytes = 1;

// The result depends on `scales` alone.
std::vector<std::byte> PackScales(std::span<const std::byte> scales);

// `packed` and `scales` have the sizes that they had in PackScales, and do not overlap. Throws
// kCorrupt if `packed` is malformed.
void UnpackScales(std::span<const std::byte> packed, std::span<std::byte> scales);

// The size that K3's scales usually pack to.
constexpr size_t TypicalPackedScaleBytes(size_t scale_bytes) { return scale_bytes * 3 / 10; }

}  // namespace deltafin
