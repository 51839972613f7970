#pragma once

// How weights lie in each of a back end's tiers. A `landed` layout is the one that reads give.

#include <array>
#include <cstddef>

#include "compute/backend.h"
#include "format/catalog.h"

namespace deltafin {

inline constexpr size_t kMaxTiers = kMaxGpus + 1;  // Each GPU's VRAM, and RAM.
using TierBytes = std::array<size_t, kMaxTiers>;

// The layout in VRAM: aligned, and without the gaps that whole blocks leave.
WeightLayout DeviceLayout(const WeightLayout& landed);

// The layout in `tier`. Where a GPU computes from RAM, planes that are not aligned for it move up a
// little. At K3's widths that is needed only for a checkpoint; a store's planes land aligned.
WeightLayout LayoutIn(const Backend& backend, const MemoryPool& tier, const WeightLayout& landed);

// Moves the planes in `buffer` from `landed` to their layout in RAM, and returns that layout.
WeightLayout AlignInPlace(const Backend& backend, const WeightLayout& landed, std::byte* buffer);

// What a cache's slot in `tier` takes: enough for Catalog::UsualExpert.
size_t ExpertSlotBytes(const Backend& backend, const MemoryPool& tier, const Catalog& catalog);
// What a slot in `tier` takes to hold any of the catalog's experts.
size_t LargestExpertSlotBytes(const Backend& backend, const MemoryPool& tier,
                              const Catalog& catalog);

WeightView ViewIn(const WeightLayout& layout, size_t matrix, const std::byte* buffer,
                  const MemoryPool* pool = nullptr);
// A job, with no choices yet, for the expert in `buffer`.
ExpertJob JobIn(const WeightLayout& layout, const std::byte* buffer,
                const MemoryPool* pool = nullptr);

}  // namespace deltafin
