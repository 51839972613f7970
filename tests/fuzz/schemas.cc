// Schemas: whatever compiles has no dead end, and lets only values through that fit it.

#include <algorithm>
#include <cmath>
#include <optional>

#include "base/random.h"
#include "fuzz/targets.h"
#include "io/checksum/checksum.h"
#include "text/grammar/value_matcher.h"
#include "text/json/json_field.h"
#include "text/json/json_reader.h"

namespace deltafin::fuzz {
namespace {

using Type = text::JsonValue::Type;

bool AreEqual(const text::JsonValue& a, const text::JsonValue& b) {
  if (a.type != b.type || a.items.size() != b.items.size()) return false;
  if (a.type == Type::kNumber) return text::JsonToDouble(a) == text::JsonToDouble(b);
  for (size_t i = 0; i < a.items.size(); ++i) {
    const text::JsonValue* other = a.type == Type::kArray ? &b.items[i] : b.Find(a.keys[i]);
    if (other == nullptr || !AreEqual(a.items[i], *other)) return false;
  }
  return a.text == b.text;
}

bool HasType(const text::JsonValue& value, const text::JsonValue& name) {
  if (name.text != "integer") return name.text == text::JsonTypeName(value.type);
  return value.type == Type::kNumber &&
         text::JsonToDouble(value) == std::floor(text::JsonToDouble(value));
}

// The plain twin of the matcher. It passes over references, patterns, formats and steps, and takes
// exclusive bounds as inclusive, so only a false is certain.
bool MayFit(const text::JsonValue& value, const text::JsonValue& schema);

bool ItemsMayFit(const text::JsonValue& value, const text::JsonValue& schema) {
  const text::JsonField keywords(schema);
  const bool is_old_tuple =
      !keywords["prefixItems"].present() && keywords["items"].Is(Type::kArray);
  for (size_t i = 0; i < value.items.size(); ++i) {
    const text::JsonValue* rule = nullptr;
    if (value.type == Type::kObject) {
      rule = keywords["properties"].value().Find(value.keys[i]);
      if (rule == nullptr) rule = schema.Find("additionalProperties");
    } else {
      const auto& first = keywords[is_old_tuple ? "items" : "prefixItems"].value().items;
      rule = i < first.size() ? &first[i] : schema.Find(is_old_tuple ? "additionalItems" : "items");
    }
    if (rule != nullptr && !MayFit(value.items[i], *rule)) return false;
  }
  return true;
}

bool MayObey(const text::JsonValue& value, std::string_view keyword, const text::JsonValue& rule) {
  const auto any = [&](bool (*holds)(const text::JsonValue&, const text::JsonValue&)) {
    return std::ranges::any_of(rule.items, [&](const auto& item) { return holds(value, item); });
  };
  if (keyword == "const") return AreEqual(value, rule);
  if (keyword == "enum") return any(AreEqual);
  if (keyword == "type") return HasType(value, rule) || any(HasType);
  if (keyword == "anyOf" || keyword == "oneOf") return any(MayFit);
  if (keyword == "allOf")
    return std::ranges::all_of(rule.items, [&](const auto& part) { return MayFit(value, part); });
  if (keyword == "required" && value.type == Type::kObject)
    return std::ranges::all_of(rule.items, [&](const auto& key) { return value.Find(key.text); });
  if (rule.type != Type::kNumber) return true;

  const auto within = [&](double measure, std::string_view least, std::string_view most) {
    return (keyword != least || measure >= text::JsonToDouble(rule)) &&
           (keyword != most || measure <= text::JsonToDouble(rule));
  };
  if (value.type == Type::kNumber) {
    return within(text::JsonToDouble(value), "minimum", "maximum") &&
           within(text::JsonToDouble(value), "exclusiveMinimum", "exclusiveMaximum");
  }
  if (value.type == Type::kArray) return within(value.items.size(), "minItems", "maxItems");
  const auto begins_character = [](char byte) { return (byte & 0xC0) != 0x80; };
  return value.type != Type::kString ||
         within(std::ranges::count_if(value.text, begins_character), "minLength", "maxLength");
}

bool MayFit(const text::JsonValue& value, const text::JsonValue& schema) {
  if (schema.type != Type::kObject) return schema.text != "false";
  for (size_t i = 0; i < schema.keys.size(); ++i) {
    if (!MayObey(value, schema.keys[i], schema.items[i])) return false;
  }
  return ItemsMayFit(value, schema);
}

// Takes random bytes that the matcher allows. Returns them if they end a value in time.
std::optional<std::string> Walk(const text::grammar::Schema& schema, RandomStream random) {
  constexpr std::string_view kLikely = "\"\"]]}},,:[{\\-.e0019tfnau";
  text::grammar::ValueMatcher matcher;
  matcher.ExpectDocument(schema.root());
  for (std::string text; text.size() < 120;) {
    if (matcher.finished() && random.NextBits() % 4 == 0) return text;
    const size_t start = random.NextBits() % 256;
    text::grammar::ValueMatcher next;
    char byte = 0;
    for (size_t i = 0; i < 4 + 256 && !next.alive(); ++i) {
      byte =
          i < 4 ? kLikely[random.NextBits() % kLikely.size()] : static_cast<char>(start + 37 * i);
      next = matcher.After(byte);
    }
    if (!next.alive()) {
      DELTAFIN_ASSERT(matcher.finished());
      return text;
    }
    text += byte;
    matcher = std::move(next);
  }
  return std::nullopt;
}

}  // namespace

bool TrySchema(std::string_view input) {
  text::JsonValue json;
  if (!Accepts([&] { json = text::ParseJson(input, "it"); })) return false;
  bool accepted = false;
  using enum text::grammar::Rigour;
  for (const text::grammar::Rigour rigour : {kStrict, kLooseFormat, kLooseTool}) {
    std::shared_ptr<const text::grammar::Schema> schema;
    text::grammar::WorkBudget budget(
        1'000'000);  // The usual one takes seconds under the sanitizers.
    if (!Accepts([&] { schema = text::grammar::CompileSchema(json, {.rigour = rigour}, budget); }))
      continue;
    accepted |= rigour == kStrict;
    DELTAFIN_ASSERT(rigour != kStrict || schema->unenforced.empty());
    const auto stream = static_cast<uint64_t>(rigour);
    if (const std::optional<std::string> text = Walk(*schema, {io::Checksum(input), stream})) {
      const text::JsonValue value = text::ParseJson(*text, "the reply");
      DELTAFIN_ASSERT(rigour != kStrict || MayFit(value, json));
    }
  }
  return accepted;
}

}  // namespace deltafin::fuzz
