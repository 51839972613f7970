#pragma once

// File's calls, for a caller that has another copy to turn to. Each also throws kIo if the drive at
// `folder` misses the deadline, or is hung already.

#include <filesystem>
#include <memory>
#include <span>

#include "io/files/file.h"

namespace deltafin::io {

std::shared_ptr<File> OpenWithDeadline(const std::filesystem::path& folder,
                                       const std::filesystem::path& path);
// Nothing is written to `into` after it has returned.
void ReadWithDeadline(const std::filesystem::path& folder, const std::shared_ptr<File>& file,
                      uint64_t offset, std::span<std::byte> into);

}  // namespace deltafin::io
