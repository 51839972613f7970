#pragma once

// MXFP4 scale bytes at a little over 2 bits each, without loss. docs/packing.md has the layout.

#include <cstddef>
#include <span>
#include <vector>

namespace deltafin {

// The most by which packed scales are longer than the scales.
inline constexpr size_t kMostScaleGrowthBytes = 1;

// The result depends on `scales` alone.
std::vector<std::byte> PackScales(std::span<const std::byte> scales);

// Both have exactly the sizes that they had in PackScales, and do not overlap. Throws kCorrupt if
// `packed` is malformed.
void UnpackScales(std::span<const std::byte> packed, std::span<std::byte> scales);

// What K3's scales pack to.
constexpr size_t TypicalPackedScaleBytes(size_t scale_bytes) { return scale_bytes * 3 / 10; }

}  // namespace deltafin
