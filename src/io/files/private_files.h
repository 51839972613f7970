#pragma once

// Owner-only files, for those that reveal prompts. File systems without permissions are tolerated.

#include <filesystem>

#include "io/files/file.h"

namespace deltafin::io {

// For a folder that holds only a cache. Makes it if it is absent, and excludes it from backups.
// Throws kIo if it belongs to another user.
void MakePrivateFolder(const std::filesystem::path& folder);
void MakePrivateFile(const std::filesystem::path& path);

// ReplaceWholeFile for a path that the user named: a link is followed, and the file keeps its
// permissions, or is private if it is new.
void ReplaceUsersFile(const std::filesystem::path& path, std::string_view bytes);

// Creates and locks a file. Throws kIo if another holder keeps it for more than `seconds`.
File LockWithin(const std::filesystem::path& path, double seconds);

}  // namespace deltafin::io
