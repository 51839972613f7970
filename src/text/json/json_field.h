#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "text/json/json_value.h"

namespace deltafin::text {

// One of the strings that JsonField::Choice accepts, and what it stands for.
template <typename Value>
struct Named {
  std::string_view name;
  Value value;
};

// A field of a request, which may be absent. It knows its path, such as `messages[2].role`, so that
// its accessors can throw a kInvalidInput that names it. The JSON must outlive it.
class JsonField {
 public:
  explicit JsonField(const JsonValue& root) : value_(&root) {}

  // Null counts as absent, as it does in OpenAI's API.
  bool present() const { return !Is(JsonValue::Type::kNull); }
  bool Is(JsonValue::Type type) const { return value_->type == type; }
  const JsonValue& value() const { return *value_; }
  const std::string& path() const { return path_; }

  // A member of this object. Every member of an absent field is absent.
  JsonField operator[](std::string_view key) const;
  // This field if it is present, else `other`.
  JsonField Or(const JsonField& other) const { return present() ? *this : other; }

  // The items of this array; none if it is absent.
  std::vector<JsonField> Items() const;
  // One item of this array, without the cost of a path for each of the others.
  JsonField Item(size_t index) const;
  // The keys and values of this object.
  std::vector<std::pair<std::string_view, JsonField>> Members() const;
  const std::string& String() const;
  const std::string& Name() const;  // A string that is not empty.
  std::string StringOrEmpty() const { return present() ? String() : std::string(); }
  bool Boolean() const;
  bool IsTrue() const { return present() && Boolean(); }
  double Number() const;  // Refuses a number that is not finite.
  // Reads a whole number within the bounds, also if it is written like 8.0 or 1e3.
  int64_t Integer(int64_t lowest, int64_t highest) const;

  // The value that this string names among `choices`.
  template <typename Value, size_t N>
  Value Choice(const std::array<Named<Value>, N>& choices) const {
    std::string names;
    for (const auto& [name, choice] : choices) {
      if (Is(JsonValue::Type::kString) && String() == name) return choice;
      names.append(names.empty() ? "" : ", ").append(name);
    }
    Refuse("one of " + names);
  }

  // Throws kUnsupported: "`path` is ..., which is not supported; `remedy`".
  [[noreturn]] void Lack(std::string_view remedy) const;
  // Throws "`path` must be `expected`, but it is ...".
  [[noreturn]] void Refuse(std::string_view expected) const;
  // The value as a message shows it, shortened.
  std::string Describe() const;

 private:
  JsonField(const JsonValue& value, std::string path) : value_(&value), path_(std::move(path)) {}

  const JsonValue* value_;
  std::string path_;
};

}  // namespace deltafin::text
