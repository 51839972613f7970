#pragma once

// Opening and reading with a timeout, for a caller that has another copy to turn to. Both throw
// like File, and also kIo if the drive at `folder` misses the deadline or is hung already.

#include <filesystem>
#include <memory>
#include <span>

#include "io/files/file.h"

namespace deltafin::io {

std::shared_ptr<File> OpenWithDeadline(const std::filesystem::path& folder,
                                       const std::filesystem::path& path);
// Nothing is written to `into` after this returns, even if the read is still in progress.
void ReadWithDeadline(const std::filesystem::path& folder, const std::shared_ptr<File>& file,
                      uint64_t offset, std::span<std::byte> into);

}  // namespace deltafin::io
