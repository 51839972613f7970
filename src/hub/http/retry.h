#pragma once

// When to ask the hub again, and when to give up.

#include <cstddef>
#include <functional>
#include <optional>
#include <string>

#include "base/cancellation.h"
#include "base/stopwatch.h"
#include "hub/http/http.h"

namespace deltafin::hub {

// The caller's options for a request to the hub.
struct RequestContext {
  const Cancellation* cancellation = nullptr;
  // How long a network that is down is waited for. There are always a few tries.
  double max_outage_s = 0;
  std::function<void(size_t bytes)> on_bytes;
};

// Why an attempt did not finish a request.
struct RetryableError {
  enum class Kind {
    kOutage,   // The network or the server is down, for a while.
    kRefusal,  // A refusal or a senseless answer, which may be permanent.
    kRateLimit,
    kExpiry,  // A signed URL has expired.
  };
  Kind kind = Kind::kOutage;
  std::string cause;
  bool made_progress = false;
  std::optional<double> wait_s;  // The wait that the server asked for, if any.
};

// The wait that a reply's RateLimit or Retry-After header asks for.
std::optional<double> ReadWaitSeconds(const HttpReply& reply);

// Counts the retryable errors of one request since it last made progress.
class Backoff {
 public:
  explicit Backoff(double max_outage_s) : max_outage_s_(max_outage_s) {}

  // The seconds to wait before the next try. Nothing if there should be none.
  std::optional<double> After(const RetryableError& failure);

 private:
  double max_outage_s_;
  Stopwatch since_progress_;
  size_t failures_ = 0;
  size_t refusals_ = 0;
  size_t rate_limits_ = 0;
  size_t expiries_ = 0;
};

// Throws kCancelled if the cancellation is requested meanwhile.
void Sleep(double seconds, const Cancellation* cancellation);

}  // namespace deltafin::hub
