#pragma once

// What setup and doctor print about a store.

#include <cstdint>
#include <span>
#include <string>

#include "install/store_contents.h"
#include "store/layout/manifest.h"

namespace deltafin::cli {

std::string FormatDrives(const store::Manifest& manifest, std::span<const uint64_t> drive_bytes);
std::string FormatContents(const install::StoreContents& contents);

// A line for each model that is from the hub.
std::string FormatOrigins(const store::Manifest& manifest);

// What is absent or unverified. Empty if nothing is.
std::string FormatGaps(const store::Manifest& manifest, const install::StoreContents& contents);

}  // namespace deltafin::cli
