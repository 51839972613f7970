#pragma once

// Anonymous memory in the form that a no-copy buffer needs.

#include <cstddef>
#include <cstdint>
#include <span>

#include "base/sizes.h"

namespace deltafin::metal {

// The page of Apple silicon.
inline constexpr size_t kPageBytes = 16 * kKiB;

// Both sizes are multiples of kPageBytes. Empty if the system refuses. macOS frees a mapping's
// pages only once all of it is unmapped, so each slice is a mapping of its own.
std::span<std::byte> MapPages(size_t bytes, size_t slice_bytes = SIZE_MAX);
// Takes any whole pages of what MapPages gave, once no buffer wraps them.
void UnmapPages(std::span<std::byte> pages);

}  // namespace deltafin::metal
