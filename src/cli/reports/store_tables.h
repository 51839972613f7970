#pragma once

// What setup and doctor print about a store.

#include <cstdint>
#include <span>
#include <string>

#include "format/store/manifest.h"
#include "install/census.h"

namespace deltafin {

std::string FormatDrives(const Manifest& manifest, std::span<const uint64_t> drive_bytes);
std::string FormatContents(const Census& census);

// A line for each model that is from the hub.
std::string FormatOrigins(const Manifest& manifest);

// What is absent or unverified. Empty if nothing is.
std::string FormatGaps(const Manifest& manifest, const Census& census);

}  // namespace deltafin
