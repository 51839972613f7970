#pragma once

#include <exception>
#include <stdexcept>
#include <string>

namespace deltafin::api {

// A failure with the HTTP status and the message that the client gets.
struct ApiError : std::runtime_error {
  ApiError(int http_status, const std::string& message, const char* error_code = nullptr)
      : std::runtime_error(message), status(http_status), code(error_code) {}

  // Bad or unsupported input gives 400, and any other exception 500. An ApiError stays as it is.
  static ApiError From(const std::exception_ptr& error);

  // The request field that a 400's message begins with, in backticks. Empty if there is none.
  std::string FindParameter() const;

  int status;
  const char* code;  // OpenAI's error code, or null.
};

}  // namespace deltafin::api
