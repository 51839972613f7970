#include "io/watchdog/sleeping_calls.h"

#ifdef __linux__
#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <climits>
#include <cstdint>
#include <filesystem>
#include <fstream>
#include <optional>
#include <sstream>
#endif

namespace deltafin::io {

#ifdef __linux__
namespace {

namespace fs = std::filesystem;

constexpr const char* kHiddenThreadName = "deltafin-drive";

struct CallKind {
  enum class Subject { kFirstPath, kSecondPath, kDescriptor };

  long number;
  std::string_view verb;
  Subject subject;
};

constexpr auto kCallKinds = [] {
  using enum CallKind::Subject;
  return std::to_array<CallKind>({
      {SYS_openat, "open", kSecondPath},
      {SYS_newfstatat, "examine", kSecondPath},
      {SYS_statx, "examine", kSecondPath},
      {SYS_readlinkat, "examine", kSecondPath},
      {SYS_faccessat, "examine", kSecondPath},
      {SYS_statfs, "examine", kFirstPath},
      {SYS_getdents64, "list", kDescriptor},
      {SYS_mkdirat, "make", kSecondPath},
      {SYS_unlinkat, "delete", kSecondPath},
      {SYS_renameat2, "rename", kSecondPath},
#ifdef SYS_renameat
      {SYS_renameat, "rename", kSecondPath},
#endif
#ifdef __x86_64__
      {SYS_readlink, "examine", kFirstPath},
      {SYS_access, "examine", kFirstPath},
      {SYS_mkdir, "make", kFirstPath},
      {SYS_unlink, "delete", kFirstPath},
      {SYS_rmdir, "delete", kFirstPath},
      {SYS_rename, "rename", kFirstPath},
#endif
  });
}();

std::string ReadFirstLine(const fs::path& file) {
  std::string line;
  std::ifstream stream(file);
  getline(stream, line);
  return line;
}

// Reads through the kernel, since the call may have ended, and the memory may be gone.
std::string ReadPathAt(uint64_t address) {
  std::array<char, PATH_MAX + 1> text{};
  const int memory = open("/proc/self/mem", O_RDONLY | O_CLOEXEC);
  if (memory < 0) return {};
  const ssize_t got = pread(memory, text.data(), PATH_MAX, static_cast<off_t>(address));
  close(memory);
  return got > 0 ? text.data() : "";
}

std::optional<SleepingCall> FindSleepingCall(const fs::path& thread) {
  const std::string line = ReadFirstLine(thread / "syscall");
  long number = -1;
  std::array<uint64_t, 2> arguments{};
  if (!(std::istringstream(line) >> number >> std::hex >> arguments[0] >> arguments[1])) return {};
  const auto kind = std::ranges::find(kCallKinds, number, &CallKind::number);
  if (kind == kCallKinds.end() || ReadFirstLine(thread / "comm") == kHiddenThreadName) return {};

  std::string path;
  if (kind->subject != CallKind::Subject::kDescriptor) {
    path = ReadPathAt(arguments[kind->subject == CallKind::Subject::kFirstPath ? 0 : 1]);
  }
  if (path.empty()) {
    std::error_code ignored;
    path = fs::read_symlink(thread / "fd" / std::to_string(arguments[0]), ignored).string();
  }
  if (path.empty()) return {};
  return SleepingCall{thread.string() + line + path, kind->verb, path};
}

}  // namespace

std::vector<SleepingCall> ListSleepingCalls() {
  std::vector<SleepingCall> calls;
  std::error_code error;
  for (fs::directory_iterator thread("/proc/self/task", error);
       !error && thread != fs::directory_iterator(); thread.increment(error)) {
    if (std::optional<SleepingCall> call = FindSleepingCall(thread->path())) {
      calls.push_back(std::move(*call));
    }
  }
  return calls;
}

void HideCallsOfThisThread() { prctl(PR_SET_NAME, kHiddenThreadName); }

#else

std::vector<SleepingCall> ListSleepingCalls() { return {}; }

void HideCallsOfThisThread() {}

#endif

}  // namespace deltafin::io
