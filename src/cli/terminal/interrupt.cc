#include "cli/terminal/interrupt.h"

#include <fcntl.h>
#include <pthread.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <cerrno>
#include <csignal>

#include "base/system/interrupt.h"
#include "cli/commands/commands.h"

namespace deltafin::cli {
namespace {

constexpr int kExitBySignal = 128;  // Plus the signal's number.
constexpr std::array kTerminations = {SIGHUP, SIGTERM, SIGPIPE};

std::atomic<int> termination_status = 0;
std::atomic<pthread_t> stdin_reader;

bool IsIgnored(int signal) {
  struct sigaction action = {};
  sigaction(signal, nullptr, &action);
  return action.sa_handler == SIG_IGN;
}

void OnTermination(int signal) {
  const int saved_errno = errno;
  int none = 0;
  termination_status.compare_exchange_strong(none, kExitBySignal + signal);
  RequestStop(termination_status);
  if (pthread_equal(pthread_self(), stdin_reader) == 0) {
    pthread_kill(stdin_reader, signal);  // Only a signal of its own interrupts a thread's read.
  } else if (const int empty = open("/dev/null", O_RDONLY); empty > STDIN_FILENO) {
    // Unlike a flag, this also ends a read that is restarted, or is just about to begin.
    dup2(empty, STDIN_FILENO);
    close(empty);
  }
  errno = saved_errno;
}

// In this order, a termination that comes meanwhile is not lost.
void WithdrawInterrupt() {
  WithdrawStop();
  if (const std::optional<int> status = TerminationStatus()) RequestStop(*status);
}

}  // namespace

const Cancellation& CatchInterrupt() {
  WithdrawInterrupt();
  struct sigaction action = {};
  action.sa_handler = [](int /*signal*/) { RequestStop(kExitInterrupted); };
  action.sa_flags = SA_RESETHAND | SA_RESTART;
  sigaction(SIGINT, &action, nullptr);
  return StopRequest();
}

void ReleaseInterrupt() {
  std::signal(SIGINT, SIG_DFL);
  WithdrawInterrupt();
}

void BlockIgnoredTerminations() {
  sigset_t ignored;
  sigemptyset(&ignored);
  for (const int signal : kTerminations) {
    if (IsIgnored(signal)) sigaddset(&ignored, signal);
  }
  pthread_sigmask(SIG_BLOCK, &ignored, nullptr);
}

void CatchTermination() {
  stdin_reader = pthread_self();
  for (const int signal : kTerminations) {
    if (IsIgnored(signal)) continue;
    struct sigaction action = {};
    action.sa_handler = OnTermination;
    // The handler stays, since a closing terminal sends SIGHUP twice: by the shell and the kernel.
    action.sa_flags = SA_RESTART;
    sigaction(signal, &action, nullptr);
  }
}

std::optional<int> TerminationStatus() {
  const int status = termination_status;
  return status == 0 ? std::nullopt : std::optional(status);
}

}  // namespace deltafin::cli
