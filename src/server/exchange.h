#pragma once

#include <string>
#include <string_view>

#include "api/api.h"
#include "base/stopwatch.h"
#include "server/http/http.h"
#include "server/reports.h"

namespace deltafin::server {

// The parts common to every response to one request: its headers, its errors' format, and its line
// in the log. That line has nothing that the client wrote.
class Exchange {
 public:
  // `route` is one of our own names.
  Exchange(std::string route, const api::Api& api, HttpHead head, ResponseCounts& counts)
      : route_(std::move(route)), api_(&api), head_(std::move(head)), counts_(&counts) {}

  const api::Api& api() const { return *api_; }

  void AddHeader(std::string name, std::string value) {
    head_.headers.emplace_back(std::move(name), std::move(value));
  }
  HttpHead Head(std::string_view content_type) const;
  HttpOutput Whole(std::string_view content_type, std::string bytes) const;
  // Builds the error response, and logs it.
  HttpOutput Refusal(const api::ApiError& error) const;

  void Count(int status) const { ++(*counts_)[{route_, status}]; }
  void Log(int status, std::string_view detail = {}) const;

 private:
  std::string route_;
  const api::Api* api_;
  HttpHead head_;
  ResponseCounts* counts_;
  Stopwatch clock_;
};

inline constexpr std::string_view kJsonType = "application/json";

}  // namespace deltafin::server
