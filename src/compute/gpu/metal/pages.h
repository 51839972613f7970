#pragma once

// Anonymous memory in the form that a no-copy buffer needs.

#include <cstddef>
#include <span>

#include "base/sizes.h"

namespace deltafin::metal {

// The page of Apple silicon.
inline constexpr size_t kPageBytes = 16 * kKiB;

// `bytes` is a multiple of kPageBytes. Empty if the system refuses.
std::span<std::byte> MapPages(size_t bytes);
// Takes any whole pages of what MapPages gave, once no buffer wraps them.
void UnmapPages(std::span<std::byte> pages);

}  // namespace deltafin::metal
