#pragma once

#include <exception>
#include <stdexcept>
#include <string>

namespace deltafin::api {

// A failure as a client is told of it.
struct ApiError : std::runtime_error {
  ApiError(int http_status, const std::string& message, const char* error_code = nullptr)
      : std::runtime_error(message), status(http_status), code(error_code) {}

  // Bad input is the client's fault, and all else ours.
  static ApiError From(const std::exception_ptr& error);

  // The field that the message begins with, or nothing.
  std::string FindParameter() const;

  int status;
  const char* code;  // OpenAI's, if it has one for this.
};

}  // namespace deltafin::api
