#pragma once

#include <optional>
#include <string>
#include <vector>

#include "api/api_error.h"
#include "server/http/http.h"

namespace deltafin::server {

struct AccessRules {
  std::vector<std::string> api_keys;
  std::vector<std::string> hosts;    // Names beside localhost by which clients reach the server.
  std::vector<std::string> origins;  // Web pages beside its own that may call it.
};

// The holder of one API key, or everyone if the server has none.
struct Client {
  size_t number = 0;
  std::string name;  // The same in every run. It does not reveal the key.
};

// Keeps out foreign web pages, and whoever lacks a key.
class Guard {
 public:
  explicit Guard(AccessRules rules);

  std::optional<api::ApiError> Check(const ClientRequest& request, bool needs_key) const;
  // Nothing if the request lacks a key that it needs.
  std::optional<Client> Identify(const ClientRequest& request) const;
  // What lets an allowed page of another origin read the response.
  void AddCorsHeaders(const ClientRequest& request, HttpHead& head) const;

 private:
  bool AllowsHost(std::string_view host) const;
  bool ListsOrigin(std::string_view origin) const;

  AccessRules rules_;
  std::vector<std::string> key_digests_;  // Comparing digests tells nothing of a key by its timing.
};

}  // namespace deltafin::server
