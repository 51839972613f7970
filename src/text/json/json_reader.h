#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "text/json/json_value.h"

namespace deltafin::text {

inline constexpr int kMaxJsonDepth = 128;

// Parses strict JSON. A repeated key keeps its first place and its last value, and an escaped half
// of a surrogate pair becomes U+FFFD. Throws kInvalidInput, giving `name`, the line and the column.
JsonValue ParseJson(std::string_view text, std::string_view name, size_t most_values = SIZE_MAX);

bool IsValidJson(std::string_view text);

struct JsonMemberText {
  std::string key;
  JsonValue::Type type;
  std::string text;  // A string's characters, or the exact source text of any other value.
};

// The members of the object at the start of `text`, read as K3's format reads a call's arguments:
// repeated keys are all kept; NaN, Infinity and raw control characters in strings are accepted.
std::optional<std::vector<JsonMemberText>> ReadLooseJsonObject(std::string_view text);

}  // namespace deltafin::text
