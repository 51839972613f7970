#include "fuzz/json_mutator.h"

#include "base/random.h"
#include "fuzz/targets.h"
#include "text/json/json_reader.h"

namespace deltafin::fuzz {
namespace {

using Type = text::JsonValue::Type;

constexpr std::string_view kOddValues = R"([null, true, false, [], {}, [[]], [{}], [null], 0, -0, 1,
  -1, 2, 3, 32, 64, 65, 256, 4096, 1048576, 2147483647, 4294967296, 9007199254740993,
  9223372036854775808, 18446744073709551615, 99999999999999999999, 0.5, -0.1, 1.0, 1e-17, 1e-320,
  1e20, 1e39, 1e999, -1e999, "", " ", "a", "..", "/", "#", "\u0000", "\ud800", "\"\\\n&", "<|open|>",
  "<|media_pad|>", "ééééééééééééééééééééé🐟中中中中中中中中中中中中中中中中中中中中中中中中中中中中中中"])";

void ListValues(text::JsonValue& value, std::vector<text::JsonValue*>& all) {
  all.push_back(&value);
  for (text::JsonValue& item : value.items) ListValues(item, all);
}

}  // namespace

void JsonMutator::Learn(std::string_view text) {
  if (!text::IsValidJson(text)) return;
  text::JsonValue root = text::ParseJson(text, "it");
  std::vector<text::JsonValue*> all;
  ListValues(root, all);
  for (const text::JsonValue* value : all) {
    for (size_t i = 0; i < value->keys.size(); ++i)
      members_.emplace_back(value->keys[i], value->items[i]);
  }
}

std::optional<std::string> JsonMutator::Mutate(std::string_view text, uint64_t seed) const {
  static const text::JsonValue odd_values = text::ParseJson(kOddValues, "it");
  text::JsonValue root;
  if (members_.empty() || !Accepts([&] { root = text::ParseJson(text, "it"); }))
    return std::nullopt;
  RandomStream random(seed, 0);
  const auto pick = [&](const auto& list) -> const auto& {
    return list[random.NextBits() % list.size()];
  };
  std::vector<text::JsonValue*> all;
  ListValues(root, all);
  text::JsonValue& value = *pick(all);
  const auto& [key, donor] = pick(members_);
  const bool is_object = value.type == Type::kObject;

  if (const uint64_t way = random.NextBits() % 8; way < 4 && is_object) {
    value.keys.push_back(key);  // It beats an earlier member of that key.
    value.items.push_back(donor);
  } else if (way < 4 && !value.items.empty()) {
    value.items.push_back(way < 3 ? pick(value.items) : donor);
    std::swap(value.items.back(), value.items[random.NextBits() % value.items.size()]);
  } else if (way < 7 && !value.items.empty()) {
    const size_t index = random.NextBits() % value.items.size();
    value.items.erase(value.items.begin() + index);
    if (is_object) value.keys.erase(value.keys.begin() + index);
  } else {
    value = text::JsonValue(way % 2 == 0 ? pick(odd_values.items) : way == 1 ? donor : *pick(all));
  }
  return text::FaithfulJson(root);
}

}  // namespace deltafin::fuzz
