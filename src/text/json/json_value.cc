#include "text/json/json_value.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdlib>
#include <numeric>

#include "base/error.h"

namespace deltafin::text {
namespace {

using Type = JsonValue::Type;

std::string PythonNumber(const JsonValue& number) {
  if (number.text.find_first_of(".eE") == std::string::npos) {
    return number.text == "-0" ? "0" : number.text;
  }
  const double value = JsonToDouble(number);
  if (std::isinf(value)) return value > 0 ? "Infinity" : "-Infinity";
  // fmt picks the same digits as Python and turns to exponents at the same sizes.
  std::string digits = fmt::format("{}", value);
  if (digits.find_first_of(".e") == std::string::npos) digits += ".0";
  return digits;
}

struct Layout {
  std::string_view comma;
  std::string_view colon;
  bool sorted;
  bool respells_numbers = true;
};

void Write(const JsonValue& value, const Layout& layout, std::string& out);

void WriteContainer(const JsonValue& value, const Layout& layout, std::string& out) {
  const bool is_object = value.type == Type::kObject;
  std::vector<size_t> order(value.items.size());
  std::iota(order.begin(), order.end(), 0);
  if (is_object && layout.sorted) {  // UTF-8 sorts by bytes as it does by code points.
    std::ranges::sort(order, [&](size_t a, size_t b) { return value.keys[a] < value.keys[b]; });
  }
  out += is_object ? '{' : '[';
  for (const size_t i : order) {
    if (i != order.front()) out += layout.comma;
    if (is_object) out.append(QuoteJson(value.keys[i])).append(layout.colon);
    Write(value.items[i], layout, out);
  }
  out += is_object ? '}' : ']';
}

void Write(const JsonValue& value, const Layout& layout, std::string& out) {
  switch (value.type) {
    case Type::kNull:
      out += "null";
      break;
    case Type::kBoolean:
      out += value.text;
      break;
    case Type::kNumber:
      out += layout.respells_numbers ? PythonNumber(value) : value.text;
      break;
    case Type::kString:
      out += QuoteJson(value.text);
      break;
    case Type::kArray:
    case Type::kObject:
      WriteContainer(value, layout, out);
  }
}

}  // namespace

const JsonValue* JsonValue::Find(std::string_view key) const {
  const auto found = std::find(keys.begin(), keys.end(), key);
  return found == keys.end() ? nullptr : &items[found - keys.begin()];
}

JsonValue& JsonValue::Member(std::string_view key) {
  const size_t index = std::ranges::find(keys, key) - keys.begin();
  if (index == keys.size()) {
    keys.emplace_back(key);
    items.emplace_back();
  }
  return items[index];
}

JsonValue& JsonValue::Set(std::string_view key, JsonValue value) {
  Member(key) = std::move(value);
  return *this;
}

void JsonValue::Erase(std::string_view key) {
  const auto found = std::ranges::find(keys, key);
  if (found == keys.end()) return;
  items.erase(items.begin() + (found - keys.begin()));
  keys.erase(found);
}

std::string_view JsonTypeName(Type type) {
  constexpr std::array kNames = {"null", "boolean", "number", "string", "array", "object"};
  return kNames[static_cast<size_t>(type)];
}

double JsonToDouble(const JsonValue& number) {
  DELTAFIN_ASSERT(number.type == Type::kNumber);
  return std::strtod(number.text.c_str(), nullptr);
}

std::string SortedJson(const JsonValue& value) {
  std::string out;
  Write(value, {.comma = ",", .colon = ":", .sorted = true}, out);
  return out;
}

std::string SpacedJson(const JsonValue& value) {
  std::string out;
  Write(value, {.comma = ", ", .colon = ": ", .sorted = false}, out);
  return out;
}

std::string FaithfulJson(const JsonValue& value) {
  std::string out;
  Write(value, {.comma = ", ", .colon = ": ", .sorted = false, .respells_numbers = false}, out);
  return out;
}

std::string EscapeJson(std::string_view text) {
  constexpr std::string_view kEscaped = "\"\\\b\f\n\r\t";
  constexpr std::string_view kLetters = "\"\\bfnrt";
  std::string out;
  out.reserve(text.size());
  for (const char c : text) {
    if (static_cast<uint8_t>(c) >= 0x20 && c != '"' && c != '\\') {
      out += c;
    } else if (const size_t index = kEscaped.find(c); index != std::string_view::npos) {
      out += {'\\', kLetters[index]};
    } else {
      out += fmt::format("\\u{:04x}", static_cast<uint8_t>(c));
    }
  }
  return out;
}

std::string QuoteJson(std::string_view text) { return '"' + EscapeJson(text) + '"'; }

}  // namespace deltafin::text
