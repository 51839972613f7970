#include "measure/model/child_process.h"

#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <csignal>
#include <cstdio>

#include "base/fail.h"
#include "io/watchdog/watchdog.h"

#ifdef __linux__
#include <sys/prctl.h>
#endif

namespace deltafin::measure {
namespace {

// A child that failed with an Error exits with this status plus the error's kind.
constexpr int kFirstErrorStatus = 64;

[[noreturn]] void SendAndExit(int pipe, std::string_view text, int status) {
  while (!text.empty()) {
    const ssize_t sent = write(pipe, text.data(), text.size());
    if (sent < 0 && errno != EINTR) _exit(1);
    if (sent > 0) text.remove_prefix(sent);
  }
  _exit(status);
}

[[noreturn]] void BeChild(int pipe, const std::function<void(const Reply&)>& work) {
#ifdef __linux__
  prctl(PR_SET_PDEATHSIG, SIGKILL);
#endif
  try {
    work([pipe](const std::string& result) { SendAndExit(pipe, result, 0); });
  } catch (const Error& error) {
    SendAndExit(pipe, error.what(), kFirstErrorStatus + static_cast<int>(error.kind()));
  } catch (const std::exception& error) {
    SendAndExit(pipe, error.what(), kFirstErrorStatus + static_cast<int>(ErrorKind::kIo));
  }
  _exit(1);
}

std::string ReadToEnd(int pipe) {
  std::string text;
  std::array<char, 4096> buffer;
  while (true) {
    const ssize_t got = read(pipe, buffer.data(), buffer.size());
    if (got > 0) text.append(buffer.data(), got);
    if (got == 0 || (got < 0 && errno != EINTR)) return text;
  }
}

}  // namespace

std::string RunInChild(const std::function<void(const Reply&)>& work) {
  std::array<int, 2> ends;
  if (pipe(ends.data()) != 0) Fail(ErrorKind::kIo, "cannot make a pipe: {}", DescribeErrno(errno));
  std::fflush(nullptr);
  const pid_t child = io::Watchdog::Fork();
  if (child == 0) BeChild(ends[1], work);
  const int fork_error = errno;
  close(ends[1]);
  std::string text = ReadToEnd(ends[0]);
  close(ends[0]);
  if (child < 0) Fail(ErrorKind::kIo, "cannot start a process: {}", DescribeErrno(fork_error));

  int status = 0;
  while (waitpid(child, &status, 0) < 0 && errno == EINTR) continue;
  if (WIFSIGNALED(status)) {
    Fail(ErrorKind::kIo, "a measuring process was ended by signal {}{}", WTERMSIG(status),
         WTERMSIG(status) == SIGKILL ? "; if memory ran out, lower --ram" : "");
  }
  const int code = WEXITSTATUS(status);
  if (code >= kFirstErrorStatus) {
    throw Error(static_cast<ErrorKind>(code - kFirstErrorStatus), text);
  }
  if (code != 0) Fail(ErrorKind::kIo, "a measuring process ended without a result");
  return text;
}

}  // namespace deltafin::measure
