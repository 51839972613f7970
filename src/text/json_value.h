#pragma once

// JSON as prompts need it. The model is shown parts of a request, so key order, the spelling of
// numbers and integers of any size must survive, which they do not in the usual libraries.

#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace deltafin {

inline constexpr int kMaxJsonDepth = 128;

struct JsonValue {
  enum class Type { kNull, kBoolean, kNumber, kString, kArray, kObject };

  Type type = Type::kNull;
  std::string text;              // A string's characters, or a number or boolean as it was spelled.
  std::vector<JsonValue> items;  // An array's items, or an object's values.
  std::vector<std::string> keys;  // An object's keys: distinct, in the order received.

  // Null unless this is an object with that key. Linear in the number of keys.
  const JsonValue* Find(std::string_view key) const;
};

// "null", "boolean", "number", "string", "array" or "object".
std::string_view JsonTypeName(JsonValue::Type type);

// Strict JSON. A repeated key keeps its first place and its last value, and an escaped half of a
// surrogate pair becomes U+FFFD. Throws kInvalidInput, giving `name`, the line and the column.
JsonValue ParseJson(std::string_view text, std::string_view name);

bool IsValidJson(std::string_view text);

struct JsonMemberText {
  std::string key;
  JsonValue::Type type;
  std::string text;  // A string's characters, or the exact source text of any other value.
};

// The members of the object at the start of `text`, read as K3's format reads a call's arguments:
// repeated keys are all kept; NaN, Infinity and raw control characters in strings are accepted.
std::optional<std::vector<JsonMemberText>> ReadLooseJsonObject(std::string_view text);

// The nearest double to a number, or infinity.
double JsonToDouble(const JsonValue& number);

// Both print values as Python does, since that is what K3 was trained on.
std::string SortedJson(const JsonValue& value);  // {"a":1,"b":2}, keys by code point
std::string SpacedJson(const JsonValue& value);  // {"b": 2, "a": 1}, keys as received

// `text` as it stands between the quotes of a JSON string, and with the quotes.
std::string EscapeJson(std::string_view text);
std::string QuoteJson(std::string_view text);

}  // namespace deltafin
