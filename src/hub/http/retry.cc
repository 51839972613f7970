#include "hub/http/retry.h"

#include <curl/curl.h>

#include <algorithm>
#include <chrono>
#include <cmath>
#include <cstdlib>
#include <ctime>
#include <thread>

namespace deltafin::hub {
namespace {

constexpr size_t kTries = 6;
// The hub's windows are five minutes, and other clients may share the address.
constexpr size_t kMostRateLimits = 12;
constexpr size_t kMostExpiries = 30;
constexpr double kFirstWaitS = 0.25;
constexpr double kLongestWaitS = 30;
constexpr double kLongestNamedWaitS = 3600;

std::optional<double> NumberAt(const std::string& text, size_t at) {
  char* end = nullptr;
  const double number = std::strtod(text.c_str() + at, &end);
  if (end == text.c_str() + at || !(number >= 0)) return std::nullopt;
  return std::min(number, kLongestNamedWaitS);
}

// Reads one parameter of a header such as "resolvers";r=0;t=55.
std::optional<double> ReadParameter(std::string header, char name) {
  std::erase(header, ' ');
  const size_t at = header.find({';', name, '='});
  return at == std::string::npos ? std::nullopt : NumberAt(header, at + 3);
}

}  // namespace

std::optional<double> ReadWaitSeconds(const HttpReply& reply) {
  const std::string limit = reply.Header("ratelimit");
  if (const std::optional<double> reset_s = ReadParameter(limit, 't');
      reset_s && ReadParameter(limit, 'r') == 0) {
    return *reset_s + 1;
  }
  const std::string after = reply.Header("retry-after");
  if (const std::optional<double> seconds = NumberAt(after, 0)) return seconds;
  const time_t date = curl_getdate(after.c_str(), nullptr);
  if (date < 0) return std::nullopt;
  return std::clamp(std::difftime(date, std::time(nullptr)), 0.0, kLongestNamedWaitS);
}

std::optional<double> Backoff::After(const RetryableError& failure) {
  if (failure.made_progress) {
    *this = Backoff(max_outage_s_);
    return 0;
  }
  if (failure.kind == RetryableError::Kind::kExpiry) {
    if (++expiries_ > kMostExpiries) return {};
    return expiries_ > 1 ? kFirstWaitS : 0;
  }
  if (failure.kind == RetryableError::Kind::kRateLimit) {
    if (++rate_limits_ > kMostRateLimits && since_progress_.seconds() > max_outage_s_) return {};
    const double fallback_s = std::min(std::pow(2, rate_limits_ - 1), kLongestWaitS);
    return std::max(failure.wait_s.value_or(fallback_s), kFirstWaitS);
  }
  if (failure.kind == RetryableError::Kind::kRefusal && ++refusals_ == kTries) return {};
  if (++failures_ >= kTries && since_progress_.seconds() > max_outage_s_) return {};
  return failure.wait_s.value_or(std::min(kFirstWaitS * std::pow(2, failures_ - 1), kLongestWaitS));
}

void Sleep(double seconds, const Cancellation* cancellation) {
  constexpr double kNapS = 0.1;
  for (const Stopwatch slept; true;) {
    if (cancellation != nullptr) cancellation->ThrowIfRequested();
    const double left_s = seconds - slept.seconds();
    if (left_s <= 0) return;
    std::this_thread::sleep_for(std::chrono::duration<double>(std::min(left_s, kNapS)));
  }
}

}  // namespace deltafin::hub
