// Preloaded into the program, it makes drives hang or fail while it runs. $DRIVE_FAULTS is a folder
// of switches: each is a link to the folder that it afflicts, for as long as the link is there.
//
//   hang_reads    reads wait, and are then made
//   hang_writes   so do writes
//   hang_all      so do reads, writes, open and stat
//   fail_reads    EIO
//
// A read of a file that has been deleted always gives EIO, like one of a drive that was unplugged.

#include <dlfcn.h>
#include <sys/types.h>

#include <array>
#include <cerrno>
#include <cstdarg>
#include <cstdlib>
#include <string_view>

// Declared here because the system's headers would also declare the functions below, each with its
// own exception specification.
extern "C" ssize_t readlink(const char* path, char* target, size_t room) noexcept;
extern "C" int snprintf(char* text, size_t room, const char* format, ...) noexcept;
extern "C" int usleep(unsigned microseconds);
extern "C" int dprintf(int descriptor, const char* format, ...);

namespace {

using Path = std::array<char, 4096>;

std::string_view Follow(const Path& link, Path& target) {
  const ssize_t length = readlink(link.data(), target.data(), target.size());
  return {target.data(), length < 0 ? 0 : static_cast<size_t>(length)};
}

std::string_view PathOf(int descriptor, Path& path) {
  Path link;
  snprintf(link.data(), link.size(), "/proc/self/fd/%d", descriptor);
  return Follow(link, path);
}

bool Afflicts(const char* fault, std::string_view path) {
  const char* switches = std::getenv("DRIVE_FAULTS");
  if (switches == nullptr) return false;
  Path link, target;
  snprintf(link.data(), link.size(), "%s/%s", switches, fault);
  const std::string_view folder = Follow(link, target);
  return !folder.empty() && path.starts_with(folder) &&
         (path.size() == folder.size() || path[folder.size()] == '/');
}

// It says so, for a test to wait for.
void HangWhile(const char* fault, std::string_view path) {
  if (Afflicts(fault, path)) dprintf(2, "[hanging]\n");
  while (Afflicts(fault, path)) usleep(20'000);
}

template <typename Result, typename... Args>
Result CallSystem(const char* name, Args... args) {
  return reinterpret_cast<Result (*)(Args...)>(dlsym(RTLD_NEXT, name))(args...);
}

}  // namespace

extern "C" {

ssize_t pread(int descriptor, void* bytes, size_t count, off_t offset) {
  Path room;
  const std::string_view path = PathOf(descriptor, room);
  HangWhile("hang_reads", path);
  HangWhile("hang_all", path);
  if (Afflicts("fail_reads", path) || path.ends_with(" (deleted)")) {
    errno = EIO;
    return -1;
  }
  return CallSystem<ssize_t>("pread", descriptor, bytes, count, offset);
}

ssize_t pwrite(int descriptor, const void* bytes, size_t count, off_t offset) {
  Path room;
  const std::string_view path = PathOf(descriptor, room);
  HangWhile("hang_writes", path);
  HangWhile("hang_all", path);
  return CallSystem<ssize_t>("pwrite", descriptor, bytes, count, offset);
}

int open(const char* path, int flags, ...) {
  va_list rest;
  va_start(rest, flags);
  const unsigned mode = va_arg(rest, unsigned);  // Without one, the system does not look at it.
  va_end(rest);
  HangWhile("hang_all", path);
  return reinterpret_cast<int (*)(const char*, int, ...)>(dlsym(RTLD_NEXT, "open"))(path, flags,
                                                                                    mode);
}

int stat(const char* path, void* status) {
  HangWhile("hang_all", path);
  return CallSystem<int>("stat", path, status);
}

// The tests run many times faster.
int fsync(int /*descriptor*/) { return 0; }
}
