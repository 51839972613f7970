#pragma once

// JSON as prompts need it. The model is shown parts of a request, so key order, the spelling of
// numbers and integers of any size must survive, which they do not in the usual libraries.

#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace deltafin::text {

struct JsonValue {
  enum class Type { kNull, kBoolean, kNumber, kString, kArray, kObject };

  Type type = Type::kNull;
  std::string text;              // A string's characters, or a number or boolean as it was spelled.
  std::vector<JsonValue> items;  // An array's items, or an object's values.
  std::vector<std::string> keys;  // An object's keys: distinct, in the order received.

  // Returns this object's member of that key, or null. Linear in the number of keys.
  const JsonValue* Find(std::string_view key) const;
  // This object's member of that key, which is added as null if it is missing.
  JsonValue& Member(std::string_view key);
  // Adds a member to this object, or replaces one.
  JsonValue& Set(std::string_view key, JsonValue value);
  void Erase(std::string_view key);
};

inline JsonValue JsonString(std::string text) {
  return {JsonValue::Type::kString, std::move(text)};
}
inline JsonValue JsonObject() { return {JsonValue::Type::kObject}; }

// Returns "null", "boolean", "number", "string", "array" or "object".
std::string_view JsonTypeName(JsonValue::Type type);

// The nearest double to a number, or infinity.
double JsonToDouble(const JsonValue& number);

// SortedJson and SpacedJson print values as Python does, since that is what K3 was trained on.
std::string SortedJson(const JsonValue& value);  // {"a":1,"b":2}, keys by code point
std::string SpacedJson(const JsonValue& value);  // {"b": 2, "a": 1}, keys as received
// Prints as SpacedJson does, but numbers keep their spelling: Python prints 1e999 as invalid JSON.
std::string FaithfulJson(const JsonValue& value);

// EscapeJson gives the inside of a JSON string, and QuoteJson adds the quotes.
std::string EscapeJson(std::string_view text);
std::string QuoteJson(std::string_view text);

}  // namespace deltafin::text
