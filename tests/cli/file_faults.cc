// Preloaded into the program, it counts the calls that change files and upsets one of them.
//
//   FAULT_AT=N   the call to upset. Without it the count is printed at the end.
//   FAULT=kill   SIGKILL, in the middle of a write and before any other call
//   FAULT=full   ENOSPC, for that call and all later ones that need room
//   FAULT=tight  from that call on, the drives report no free space, though writes succeed
//   FAULT=stop   SIGSTOP
//   FAULT=hang   SIGSTOP, and then the call never returns

#include <dlfcn.h>
#include <sys/statvfs.h>
#include <sys/types.h>

#include <atomic>
#include <cerrno>
#include <cstdlib>
#include <cstring>

// Declared here because the system's headers would also declare the functions below, each with its
// own exception specification.
extern "C" int raise(int signal) noexcept;
extern "C" int pause();
extern "C" int dprintf(int descriptor, const char* format, ...);

namespace {

constexpr int kKillSignal = 9;
constexpr int kStopSignal = 19;

std::atomic<long> calls = 0;

long FaultAt() {
  const char* text = std::getenv("FAULT_AT");
  return text != nullptr ? std::strtol(text, nullptr, 10) : -1;
}

bool FaultIs(const char* name) {
  const char* fault = std::getenv("FAULT");
  return fault != nullptr && std::strcmp(fault, name) == 0;
}

bool IsDiskFull() {
  errno = ENOSPC;
  return FaultIs("full") && calls > FaultAt();
}

template <typename Start>
void Count(const Start& start_call) {
  if (calls++ != FaultAt()) return;
  if (FaultIs("stop") || FaultIs("hang")) raise(kStopSignal);
  while (FaultIs("hang")) pause();
  if (!FaultIs("kill")) return;
  start_call();
  raise(kKillSignal);
}

template <typename Result, typename... Args>
Result CallSystem(const char* name, Args... args) {
  return reinterpret_cast<Result (*)(Args...)>(dlsym(RTLD_NEXT, name))(args...);
}

template <typename... Args>
int CountAndCall(const char* name, bool needs_room, Args... args) {
  Count([] {});
  return needs_room && IsDiskFull() ? -1 : CallSystem<int>(name, args...);
}

[[gnu::destructor]] void PrintCount() {
  if (FaultAt() < 0) dprintf(2, "calls: %ld\n", calls.load());
}

}  // namespace

extern "C" {

ssize_t pwrite(int descriptor, const void* bytes, size_t count, off_t offset) {
  // A data file's many writes are alike, so only some of them count.
  if (offset % (16 * 4096) == 0) {
    Count([&] { CallSystem<ssize_t>("pwrite", descriptor, bytes, count / 2, offset); });
  }
  return IsDiskFull() ? -1 : CallSystem<ssize_t>("pwrite", descriptor, bytes, count, offset);
}

int ftruncate(int descriptor, off_t bytes) {
  return CountAndCall("ftruncate", true, descriptor, bytes);
}
int mkdir(const char* path, mode_t mode) { return CountAndCall("mkdir", true, path, mode); }
int rename(const char* from, const char* to) { return CountAndCall("rename", false, from, to); }
int remove(const char* path) { return CountAndCall("remove", false, path); }

int statvfs(const char* path, struct statvfs* space) noexcept {
  const int result = CallSystem<int>("statvfs", path, space);
  if (FaultIs("tight") && calls >= FaultAt()) space->f_bavail = 0;
  return result;
}

// A killed process loses nothing that it wrote, and the tests run many times faster.
int fsync(int /*descriptor*/) { return 0; }
}
