#include "base/system/interrupt.h"

namespace deltafin {
namespace {

Cancellation stop_request;
std::atomic<int> stop_exit_status = 0;

}  // namespace

void RequestStop(int exit_status) {
  if (!stop_request.is_requested()) stop_exit_status = exit_status;
  stop_request.Request();
}

void WithdrawStop() { stop_request.Withdraw(); }

const Cancellation& StopRequest() { return stop_request; }

int StopExitStatus() { return stop_exit_status; }

}  // namespace deltafin
