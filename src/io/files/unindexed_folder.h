#pragma once

#include <filesystem>

namespace deltafin::io {

// Spotlight leaves out a folder whose name ends in ".noindex". This is `folder` with that ending if
// such a folder exists, and on a Mac also if neither does. So a drive works on both systems.
std::filesystem::path UnindexedFolder(const std::filesystem::path& folder);

}  // namespace deltafin::io
