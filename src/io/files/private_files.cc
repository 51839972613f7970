#include "io/files/private_files.h"

#include <sys/stat.h>
#include <unistd.h>

#include <thread>

#include "base/fail.h"
#include "base/stopwatch.h"
#include "io/checksum/checksum.h"
#include "io/files/backup_exclusion.h"

namespace deltafin::io {

namespace fs = std::filesystem;

namespace {

// Resolves links, even if the last one points to a file that does not exist yet.
fs::path FollowLinks(const fs::path& path) {
  constexpr size_t kMostLinks = 40;
  fs::path target = path;
  for (size_t links = 0; links < kMostLinks; ++links) {
    std::error_code error;
    target = fs::weakly_canonical(fs::absolute(target, error), error);
    if (error) Fail(ErrorKind::kIo, "cannot write {}: {}", path.string(), error.message());
    const fs::path next = fs::read_symlink(target, error);
    if (error) return target;
    target = target.parent_path() / next;
  }
  Fail(ErrorKind::kIo, "cannot write {}: its links lead in a circle", path.string());
}

}  // namespace

void MakePrivateFolder(const fs::path& folder) {
  MakeFolder(folder);
  struct stat status{};
  if (stat(folder.c_str(), &status) == 0 && status.st_uid != geteuid()) {
    Fail(ErrorKind::kIo, "{} belongs to another user", folder.string());
  }
  if ((status.st_mode & (S_IRWXG | S_IRWXO)) != 0) chmod(folder.c_str(), status.st_mode & S_IRWXU);
  ExcludeFromBackups(folder);
}

void MakePrivateFile(const fs::path& path) { chmod(path.c_str(), S_IRUSR | S_IWUSR); }

void ReplaceUsersFile(const fs::path& path, std::string_view bytes) {
  const fs::path target = FollowLinks(path);
  std::error_code error;
  const fs::file_status old = fs::status(target, error);
  if (fs::exists(old) && !fs::is_regular_file(old)) {
    Fail(ErrorKind::kIo, "{} is not a plain file; name one", path.string());
  }
  if (!fs::is_directory(target.parent_path(), error)) {
    Fail(ErrorKind::kNotFound, "there is no folder {}", target.parent_path().string());
  }
  // The folder is the user's, so this name is one that nobody would choose, and is never too long.
  const File empty = File::Create(target.parent_path() /
                                  fmt::format(".deltafin-{:016x}.new", Checksum(target.string())));
  fs::permissions(
      empty.path(),
      fs::exists(old) ? old.permissions() : fs::perms::owner_read | fs::perms::owner_write, error);
  try {
    ReplaceThrough(empty, target, bytes);
  } catch (const Error&) {
    fs::remove(empty.path(), error);
    throw;
  }
}

File LockWithin(const fs::path& path, double seconds) {
  File lock = File::Create(path);
  MakePrivateFile(path);
  for (const Stopwatch waited; !lock.TryToLock();) {
    if (waited.seconds() > seconds) {
      Fail(ErrorKind::kIo, "another process keeps {} locked", path.string());
    }
    std::this_thread::sleep_for(std::chrono::milliseconds(2));
  }
  return lock;
}

}  // namespace deltafin::io
