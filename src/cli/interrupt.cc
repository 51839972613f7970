#include "cli/interrupt.h"

#include <fcntl.h>
#include <pthread.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <csignal>

#include "base/interrupt.h"
#include "cli/commands.h"

namespace deltafin {
namespace {

constexpr int kExitBySignal = 128;  // Plus the signal's number.

std::atomic<int> termination_status = 0;
std::atomic<pthread_t> stdin_reader;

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

void CatchTermination() {
  stdin_reader = pthread_self();
  for (const int signal : {SIGHUP, SIGTERM, SIGPIPE}) {
    struct sigaction action = {};
    sigaction(signal, nullptr, &action);
    if (action.sa_handler == SIG_IGN) {
      // libedit catches even an ignored signal, and would take the broken read for the input's end.
      sigset_t ignored;
      sigemptyset(&ignored);
      sigaddset(&ignored, signal);
      pthread_sigmask(SIG_BLOCK, &ignored, nullptr);
      continue;
    }
    action = {};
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

}  // namespace deltafin
