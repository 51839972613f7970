#pragma once

#include <filesystem>
#include <string>
#include <string_view>

#include "base/error.h"
#include "engine/options.h"

namespace deltafin {

// The subfolder `part` of the user's cache folder. It need not exist. Throws kIo if there is none
// to use.
std::filesystem::path FindCacheFolder(const EngineOptions& options, std::string_view part);

// Words a notice that `loss` is not saved because of trouble with the cache folder.
std::string DescribeUnsaved(std::string_view loss, const Error& cause);

}  // namespace deltafin
