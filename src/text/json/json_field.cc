#include "text/json/json_field.h"

#include <cmath>

#include "base/fail.h"
#include "text/utf8.h"

namespace deltafin::text {
namespace {

using Type = JsonValue::Type;

}  // namespace

JsonField JsonField::operator[](std::string_view key) const {
  static const JsonValue absent;
  if (present() && !Is(Type::kObject)) Refuse("an object");
  const JsonValue* member = value_->Find(key);
  return {member != nullptr ? *member : absent,
          fmt::format("{}{}{}", path_, path_.empty() ? "" : ".", key)};
}

std::vector<JsonField> JsonField::Items() const {
  if (present() && !Is(Type::kArray)) Refuse("an array");
  std::vector<JsonField> items;
  items.reserve(value_->items.size());
  while (items.size() < value_->items.size()) items.push_back(Item(items.size()));
  return items;
}

JsonField JsonField::Item(size_t index) const {
  return {value_->items[index], fmt::format("{}[{}]", path_, index)};
}

std::vector<std::pair<std::string_view, JsonField>> JsonField::Members() const {
  if (present() && !Is(Type::kObject)) Refuse("an object");
  std::vector<std::pair<std::string_view, JsonField>> members;
  members.reserve(value_->keys.size());
  for (size_t i = 0; i < value_->keys.size(); ++i) {
    members.emplace_back(value_->keys[i],
                         JsonField(value_->items[i], fmt::format("{}.{}", path_, value_->keys[i])));
  }
  return members;
}

const std::string& JsonField::String() const {
  if (!Is(Type::kString)) Refuse("a string");
  return value_->text;
}

const std::string& JsonField::Name() const {
  if (String().empty()) Refuse("a name");
  return String();
}

bool JsonField::Boolean() const {
  if (!Is(Type::kBoolean)) Refuse("true or false");
  return value_->text == "true";
}

double JsonField::Number() const {
  if (!Is(Type::kNumber)) Refuse("a number");
  const double number = JsonToDouble(*value_);
  if (!std::isfinite(number)) Refuse("a finite number");
  return number;
}

int64_t JsonField::Integer(int64_t lowest, int64_t highest) const {
  constexpr int64_t kLargestExact = int64_t{1} << 53;
  DELTAFIN_ASSERT(lowest >= -kLargestExact && highest <= kLargestExact);
  const double number = Is(Type::kNumber) ? JsonToDouble(*value_) : NAN;
  if (number != std::floor(number) || number < lowest || number > highest) {
    Refuse(fmt::format("a whole number from {} to {}", lowest, highest));
  }
  return static_cast<int64_t>(number);
}

void JsonField::Lack(std::string_view remedy) const {
  Fail(ErrorKind::kUnsupported, "`{}` is {}, which is not supported; {}", path_, Describe(),
       remedy);
}

void JsonField::Refuse(std::string_view expected) const {
  Fail(ErrorKind::kInvalidInput, "{} must be {}, but it is {}",
       path_.empty() ? "the request" : fmt::format("`{}`", path_), expected, Describe());
}

std::string JsonField::Describe() const {
  constexpr size_t kShownBytes = 40;
  if (!present()) return "missing or null";
  std::string text = Is(Type::kNumber) ? value_->text : SpacedJson(*value_);
  if (text.size() <= kShownBytes) return text;
  return Utf8Prefix(text, kShownBytes) + "...";
}

}  // namespace deltafin::text
