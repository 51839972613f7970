#pragma once

#include <cstdint>
#include <map>
#include <mutex>
#include <string>

#include "hub/http.h"
#include "hub/range_sink.h"
#include "hub/retry.h"
#include "hub/settings.h"

namespace deltafin {

// Requests to the hub, with its redirects, signed URLs, limits and errors. The token goes only to
// the endpoint's own origin. Any thread may call it. A `subject` names what is wanted in messages.
// Failures throw kNetwork, or kNotFound if the hub has no such thing for this user.
class HubClient {
 public:
  struct Page {
    std::string body;
    std::string next_url;  // Empty on the last.
  };

  explicit HubClient(HubSettings settings = HubSettings::FromEnvironment());

  const HubSettings& settings() const { return settings_; }

  Page GetPage(const std::string& url, const std::string& subject, const Errand& errand);
  // Goes on from where a transfer was cut.
  void GetRange(const std::string& url, uint64_t file_bytes, const FileRange& range,
                const std::string& subject, const Errand& errand);

 private:
  // The end of a chain of redirects.
  struct Answer {
    std::string url;
    HttpReply reply;
    std::string complaint;     // The start of an error's body.
    bool has_expired = false;  // A signed URL from an earlier request was refused.
  };

  // Each resolving counts against the rate limit, so one transfer does it for all of a file's, and
  // the signed URL is used until it is refused.
  struct Location {
    std::mutex resolving;
    std::string url;  // Empty until it is known.
  };
  using LocationTaker = std::function<void(const std::string& url)>;

  Answer FollowFromLocation(HttpRequest request);
  void Persist(const std::string& subject, const Errand& errand,
               const std::function<std::optional<Setback>()>& attempt);
  void Wait(const Setback& setback, double seconds, const std::string& subject,
            const Errand& errand);
  Answer Follow(HttpRequest request, const LocationTaker& on_location = {});
  // Nothing for a success. Throws if trying again is pointless.
  std::optional<Setback> Judge(const Answer& answer, const std::string& subject) const;
  [[noreturn]] void FailOnRefusal(const Answer& answer, const std::string& subject) const;
  std::string Quote(const Answer& answer) const;

  HubSettings settings_;
  std::string origin_;
  Http http_;
  Stopwatch clock_;
  std::mutex mutex_;  // Guards what follows.
  std::map<std::string, Location> locations_;
  double limited_until_s_ = 0;
  double quiet_until_s_ = 0;
};

}  // namespace deltafin
