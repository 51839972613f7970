#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "api/api.h"
#include "base/error.h"

namespace deltafin::api {

// A line of an OpenAI batch file. It is kept as text, which is far smaller than its request.
struct BatchLine {
  size_t number = 0;  // From 1.
  std::string text;
  std::optional<std::string> custom_id;
  std::string id;  // A hash of the line's JSON that ignores spacing and key order.
  size_t answers = 0;
  std::optional<Error> error;
};

struct BatchRequest {
  const Api* api = nullptr;
  ApiRequest request;
};

// Skips blank lines. A bad line gets its `error`; only trouble with the whole file throws.
std::vector<BatchLine> ReadBatchInput(const std::filesystem::path& path);

// `line` must have no `error`.
BatchRequest ParseBatchLine(const BatchLine& line);

}  // namespace deltafin::api
