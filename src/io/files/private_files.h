#pragma once

// For files that show what a user has asked. A file system without permissions is let be.

#include <filesystem>

#include "io/files/file.h"

namespace deltafin::io {

// Makes it if need be. Throws kIo if it is another user's.
void MakePrivateFolder(const std::filesystem::path& folder);
void MakePrivateFile(const std::filesystem::path& path);

// ReplaceWholeFile for a path that the user named: a link is followed, and the file keeps its
// permissions, or is private if it is new.
void ReplaceUsersFile(const std::filesystem::path& path, std::string_view bytes);

// Locks a file that it makes if need be. Throws kIo if another holder keeps it for that long.
File LockWithin(const std::filesystem::path& path, double seconds);

}  // namespace deltafin::io
