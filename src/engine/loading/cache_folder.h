#pragma once

#include <filesystem>
#include <string>
#include <string_view>

#include "base/error.h"
#include "engine/options.h"

namespace deltafin {

// That part of the user's cache folder, which need not exist. Throws kIo if there is none to use.
std::filesystem::path FindCacheFolder(const EngineOptions& options, std::string_view part);

// A notice of what trouble with the folder costs.
std::string DescribeUnsaved(std::string_view loss, const Error& cause);

}  // namespace deltafin
