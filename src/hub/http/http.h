#pragma once

// Single requests, over libcurl. Nothing here follows a redirect or tries again.

#include <cstddef>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/cancellation.h"
#include "hub/http/settings.h"

namespace deltafin::hub {

struct HttpReply {
  long status = 0;
  std::map<std::string, std::string> headers;  // Keyed by lower-case name.
  std::string failure;                         // Why the reply is incomplete, if it is.
  bool is_fatal = false;                       // A retry would fail the same way.

  // A header's value, or "" if it is absent.
  std::string Header(const std::string& name) const;
};

struct HttpRequest {
  std::string url;
  std::vector<std::string> headers;
  // Gets each part of the body, and returns whether to go on. It may throw.
  std::function<bool(const HttpReply& head, std::span<const std::byte> part)> on_body;
  const Cancellation* cancellation = nullptr;
  // If set, it gets the headers before any of the body, and returns whether to go on. It may throw.
  std::function<bool(const HttpReply& head)> on_head;
};

// Keeps connections open between requests. Any thread may call it.
class Http {
 public:
  // The settings must outlive this object.
  explicit Http(const HubSettings& settings) : settings_(settings) {}

  HttpReply Get(const HttpRequest& request);

 private:
  using Handle = std::unique_ptr<void, void (*)(void*)>;

  Handle TakeHandle();

  const HubSettings& settings_;
  std::mutex mutex_;
  std::vector<Handle> idle_;
};

// A URL's origin, such as "https://huggingface.co:443". Empty unless it is HTTP or HTTPS.
std::string OriginOf(const std::string& url);
// Where a link on that page leads. Empty if it is not a URL.
std::string ResolveUrl(const std::string& page, const std::string& link);
// Percent-encodes all but the unreserved characters and those of `kept`.
std::string EscapeForUrl(std::string_view text, std::string_view kept = "");

}  // namespace deltafin::hub
