#pragma once

#include <atomic>
#include <map>
#include <mutex>
#include <string>

#include "hub/http/file_claims.h"
#include "hub/http/http.h"
#include "hub/http/range_sink.h"
#include "hub/http/retry.h"
#include "hub/http/settings.h"

namespace deltafin::hub {

// Requests to the hub, with its redirects, signed URLs, limits and errors. The token goes only to
// the endpoint's own origin, and only until that refuses it. Any thread may call it. A `subject`
// names what is wanted in messages. Failures throw kNetwork, or kNotFound if the hub has no such
// thing for this user.
class HubClient {
 public:
  struct Page {
    HttpReply head;
    std::string body;
    std::string next_url;  // Empty on the last page.
  };

  explicit HubClient(HubSettings settings = HubSettings::FromEnvironment());

  const HubSettings& settings() const { return settings_; }

  Page GetPage(const std::string& url, const std::string& subject, const RequestContext& context);
  // Fills the range, resuming transfers that are cut. Throws at once if a reply is of other bytes.
  void GetRange(const HubFile& file, const FileRange& range, const RequestContext& context);

  // Why this user may not read a gated repository, and the remedy.
  std::string ExplainGate() const { return ExplainDenial(true, is_token_dropped_); }

 private:
  struct Answer {
    std::string url;
    HttpReply reply;
    std::string error_body;  // The start of an error's body.
    bool is_token_refused = false;
  };

  // The URL at which a file's ranges are requested. Each resolution counts against the rate limit,
  // so one transfer resolves for all, and the signed URL is used until it is refused.
  struct Location {
    std::string url;  // Empty until it is known.
    Hop hop;
  };
  struct SharedLocation {
    std::timed_mutex mutex;  // Held while resolving.
    Location location;
  };

  std::optional<RetryableError> TryRange(const HubFile& file, HttpRequest request,
                                         const RangeSink& sink);
  std::optional<RetryableError> Resolve(const HubFile& file, const Cancellation* cancellation,
                                        Location& location);
  void WithRetries(const std::string& subject, const RequestContext& context,
                   const std::function<std::optional<RetryableError>()>& attempt);
  void AwaitRateLimit(const Cancellation* cancellation);
  void Wait(const RetryableError& failure, double seconds, const std::string& subject,
            const RequestContext& context);

  // Follows redirects, until `stops_before` returns true for a redirect's target.
  Answer Follow(HttpRequest request,
                const std::function<bool(const Answer&, const std::string& next)>& stops_before);
  // Sends one request, following no redirect. `on_body` gets only the body of a success.
  Answer Send(const HttpRequest& request);
  Answer SendOnce(HttpRequest request, bool with_token);

  // Gives nothing for a success. Throws if trying again is pointless.
  std::optional<RetryableError> Classify(const Answer& answer, const std::string& subject) const;
  [[noreturn]] void FailOnRefusal(const Answer& answer, const std::string& subject) const;
  std::string ExplainDenial(bool is_gated, bool is_token_refused) const;
  std::string Quote(const Answer& answer) const;

  HubSettings settings_;
  std::string origin_;
  Http http_;
  Stopwatch clock_;
  std::atomic<bool> is_token_dropped_ = false;
  // Set once the endpoint's redirect target has redirected again, as when a mirror defers to the
  // hub. Resolving then goes on until a server answers with the file.
  std::atomic<bool> resolves_to_the_end_ = false;
  std::mutex mutex_;  // Guards what follows.
  std::map<std::string, SharedLocation> locations_;
  double limited_until_s_ = 0;
  double quiet_until_s_ = 0;
};

}  // namespace deltafin::hub
