#include "text/grammar/schema_source.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <utility>

#include "base/strings.h"

namespace deltafin::text::grammar {
namespace {

using Type = JsonValue::Type;

// The rest of JSON Schema's assertions. Any word that is not in the standard is an annotation.
constexpr auto kLackingKeywords = std::to_array<std::string_view>(
    {"$dynamicRef", "$recursiveRef", "contains", "dependencies", "dependentRequired",
     "dependentSchemas", "if", "maxProperties", "minProperties", "not", "patternProperties",
     "propertyNames", "unevaluatedItems", "unevaluatedProperties", "uniqueItems"});

// Schema generators write these as a matter of course.
bool SaysNothing(std::string_view keyword, const JsonValue& value) {
  if (keyword == "uniqueItems") return value.text == "false";
  if (keyword == "minProperties") return value.text == "0";
  return keyword == "propertyNames" && SortedJson(value) == R"({"type":"string"})";
}

std::string_view IdKeywordOf(const JsonValue& root) {
  const JsonValue* dialect = root.Find("$schema");
  return dialect && dialect->text.find("draft-04") != std::string::npos ? "id" : "$id";
}

// Undoes the escapes of a URI fragment, and then those of a JSON pointer.
std::string UnescapeStep(std::string_view step) {
  std::string text;
  for (size_t i = 0; i < step.size(); ++i) {
    const bool is_escape = step[i] == '%' && i + 2 < step.size() && HexValue(step[i + 1]) >= 0 &&
                           HexValue(step[i + 2]) >= 0;
    text += is_escape ? HexValue(step[i + 1]) * 16 + HexValue(step[i + 2]) : step[i];
    if (is_escape) i += 2;
  }
  return ReplaceAll(ReplaceAll(text, "~1", "/"), "~0", "~");
}

}  // namespace

SchemaSource::SchemaSource(const JsonValue& root, const SchemaOptions& options, WorkBudget& budget)
    : root_(root),
      rigour_(options.rigour),
      id_keyword_(IdKeywordOf(root)),
      budget_(budget),
      places_{{&root, {options.path, &root}}} {}

std::vector<Conjunction> SchemaSource::Expand(const Conjunction& all, Alternatives alternatives) {
  alternatives_ = alternatives;
  Ways ways = {Conjunction{.values = all.values}};
  for (const JsonValue* schema : all.schemas) ways = Combine(ways, ExpandSchema(*schema));
  return ways;
}

SchemaSource::Ways SchemaSource::ExpandSchema(const JsonValue& schema) {
  if (schema.type == Type::kBoolean) return Ways(schema.text == "true" ? 1 : 0);
  if (schema.type != Type::kObject) Refuse(ErrorKind::kInvalidInput, schema, "it must be a schema");
  if (std::ranges::count(expanding_, &schema) > 0) {
    Refuse(ErrorKind::kInvalidInput, schema,
           "its `$ref` leads back to it with no object or array in between");
  }
  if (expanding_.size() == kMaxNesting) {
    Refuse(ErrorKind::kUnsupported, schema,
           fmt::format("`$ref`, `allOf`, `anyOf` and `oneOf` are nested more than {} deep",
                       kMaxNesting));
  }
  CheckKeywords(schema);
  expanding_.push_back(&schema);
  Ways ways = {Conjunction{.schemas = {&schema}}};
  if (const JsonValue* value = Find(schema, "const")) ways[0].values = JsonList{value};
  if (const JsonValue* list = Find(schema, "enum", Type::kArray)) {
    JsonList values;
    for (const JsonValue& value : list->items) values.push_back(&value);
    ways = Combine(ways, {Conjunction{.values = std::move(values)}});
  }
  if (const JsonValue* reference = Find(schema, "$ref", Type::kString)) {
    const JsonValue* target = nullptr;
    if (Attempt(*reference, [&] { target = &Resolve(*reference); })) {
      ways = Combine(ways, ExpandSchema(*target));
    } else {
      partly_read_.insert(&schema);
    }
  }
  if (const JsonValue* list = FindList(schema, "allOf")) {
    for (size_t i = 0; i < list->items.size(); ++i) {
      ways = Combine(ways, ExpandSchema(Child(*list, i)));
    }
  }
  for (const std::string_view keyword : {"anyOf", "oneOf"}) {
    const JsonValue* list = FindList(schema, keyword);
    if (!list) continue;
    if (alternatives_ == Alternatives::kSkipped) {
      Skip(*list);
      partly_read_.insert(&schema);
    } else {
      ways =
          keyword == "anyOf" ? Combine(ways, ExpandAlternatives(*list)) : ExpandOneOf(ways, *list);
    }
  }
  expanding_.pop_back();
  return ways;
}

SchemaSource::Ways SchemaSource::ExpandAlternatives(const JsonValue& list) {
  Ways ways;
  for (size_t i = 0; i < list.items.size(); ++i) {
    for (Conjunction& way : ExpandSchema(Child(list, i))) ways.push_back(std::move(way));
  }
  return ways;
}

SchemaSource::Ways SchemaSource::ExpandOneOf(const Ways& beside, const JsonValue& list) {
  Ways ways;
  OneOfBranches one_of{.list = &list};
  for (size_t i = 0; i < list.items.size(); ++i) {
    const Ways& branch = one_of.ways.emplace_back(Combine(beside, ExpandSchema(Child(list, i))));
    ways.insert(ways.end(), branch.begin(), branch.end());
  }
  if (met_one_ofs_.insert(&list).second) unchecked_one_ofs_.push_back(std::move(one_of));
  return ways;
}

std::optional<OneOfBranches> SchemaSource::TakeUncheckedOneOf() {
  if (unchecked_one_ofs_.empty()) return std::nullopt;
  OneOfBranches one_of = std::move(unchecked_one_ofs_.back());
  unchecked_one_ofs_.pop_back();
  return one_of;
}

SchemaSource::Ways SchemaSource::Combine(const Ways& left, const Ways& right) {
  Ways ways;
  for (const Conjunction& a : left) {
    for (const Conjunction& b : right) {
      Conjunction both = {a.schemas, a.values ? a.values : b.values};
      budget_.Spend(sizeof(Conjunction) + (a.schemas.size() + 8) * (b.schemas.size() + 8) +
                    (both.values ? 8 * both.values->size() : 0));
      for (const JsonValue* schema : b.schemas) {
        if (std::ranges::count(a.schemas, schema) == 0) both.schemas.push_back(schema);
      }
      if (a.values && b.values && both.values) {
        const JsonList others = b.values.value_or(JsonList());
        std::erase_if(*both.values, [&](const JsonValue* value) {
          return std::ranges::none_of(others, [&](auto* other) { return Equal(*value, *other); });
        });
      }
      ways.push_back(std::move(both));
    }
  }
  return ways;
}

bool SchemaSource::Equal(const JsonValue& a, const JsonValue& b) {
  budget_.Spend(1 + (a.text.size() + b.text.size()) / 8 + a.keys.size() * b.keys.size());
  if (a.type != b.type || a.items.size() != b.items.size()) return false;
  if (a.type == Type::kNumber) return RoundToFixed(a.text) == RoundToFixed(b.text);
  for (size_t i = 0; i < a.items.size(); ++i) {
    const JsonValue* other = a.type == Type::kArray ? &b.items[i] : b.Find(a.keys[i]);
    if (!other || !Equal(a.items[i], *other)) return false;
  }
  return a.text == b.text;
}

const JsonValue* SchemaSource::Follow(const JsonValue& start, std::string_view pointer) {
  const JsonValue* place = &start;
  while (place && !pointer.empty()) {
    const std::string_view step = pointer.substr(1, pointer.find('/', 1) - 1);
    pointer.remove_prefix(1 + step.size());
    const JsonValue& parent = *place;
    place = Find(parent, UnescapeStep(step));
    for (size_t i = 0; parent.type == Type::kArray && !place && i < parent.items.size(); ++i) {
      budget_.Spend(1);
      if (step == std::to_string(i)) place = &Child(parent, i);
    }
  }
  return place;
}

const JsonValue& SchemaSource::Resolve(const JsonValue& reference) {
  const std::string_view text = reference.text;
  budget_.Spend(text.size());
  if (text != "#" && !text.starts_with("#/")) {
    Refuse(ErrorKind::kUnsupported, reference,
           "only `#` and `#/...` can be followed; write it like `#/$defs/NAME`");
  }
  // Generators give every subschema an `$id`, and still mean the root.
  for (const JsonValue* start : {places_.at(&reference).resource, &root_}) {
    if (const JsonValue* target = Follow(*start, text.substr(1))) return *target;
  }
  Refuse(ErrorKind::kInvalidInput, reference,
         fmt::format("the schema has nothing at `{:.80}`", reference.text));
}

void SchemaSource::CheckKeywords(const JsonValue& schema) {
  budget_.Spend(sizeof(Conjunction) + kLackingKeywords.size() * schema.keys.size() / 4);
  for (size_t i = 0; i < schema.keys.size(); ++i) {
    const std::string& keyword = schema.keys[i];
    const bool lacking = std::ranges::count(kLackingKeywords, keyword) > 0;
    if (lacking && !SaysNothing(keyword, schema.items[i])) {
      Lack(Child(schema, i), fmt::format("`{}` cannot be enforced; remove it", keyword));
      if (keyword != "uniqueItems") partly_read_.insert(&schema);
    }
  }
}

const JsonValue* SchemaSource::Find(const JsonValue& object, std::string_view key) {
  budget_.Spend(1 + object.keys.size() / 4);
  const JsonValue* member = object.Find(key);
  return member ? &Child(object, member - object.items.data()) : nullptr;
}

const JsonValue* SchemaSource::Find(const JsonValue& object, std::string_view key, Type type) {
  const JsonValue* member = Find(object, key);
  if (!member || member->type == type) return member;
  // In draft 3, `required` was a boolean on the property itself.
  if (key == "required" && member->type == Type::kBoolean) {
    if (member->text == "true") Lack(*member, "list the property in its object's `required`");
    return nullptr;
  }
  Attempt(*member, [&] {
    Fail(ErrorKind::kInvalidInput, "its type must be {}, but is {}", JsonTypeName(type),
         JsonTypeName(member->type));
  });
  return nullptr;
}

const JsonValue* SchemaSource::FindList(const JsonValue& schema, std::string_view keyword) {
  const JsonValue* list = Find(schema, keyword, Type::kArray);
  if (list && list->items.empty()) Refuse(ErrorKind::kInvalidInput, *list, "it must not be empty");
  return list;
}

const JsonValue& SchemaSource::Child(const JsonValue& parent, size_t index) {
  const JsonValue& child = parent.items[index];
  budget_.Spend(child.text.size());  // Pays for the caller's reading of the text.
  if (const auto [entry, is_new] = places_.try_emplace(&child); is_new) {
    const JsonValue* id = child.Find(id_keyword_);
    const bool is_resource = id && !id->text.empty() && !id->text.starts_with('#');
    entry->second = {parent.type == Type::kArray
                         ? fmt::format("{}[{}]", PathOf(parent), index)
                         : fmt::format("{}.{:.80}", PathOf(parent), parent.keys[index]),
                     is_resource ? &child : places_.at(&parent).resource};
    budget_.Spend(entry->second.path.size());
  }
  return child;
}

std::optional<size_t> SchemaSource::Count(const JsonValue& schema, std::string_view keyword) {
  constexpr double kBeyondAnyReply = 1e9;
  const JsonValue* count = Find(schema, keyword, Type::kNumber);
  if (!count) return std::nullopt;
  const double value = JsonToDouble(*count);
  if (value < 0 || value != std::floor(value)) {
    Refuse(ErrorKind::kInvalidInput, *count, "it must be a whole number, 0 or more");
  }
  return static_cast<size_t>(std::min(value, kBeyondAnyReply));
}

void SchemaSource::Refuse(ErrorKind kind, const JsonValue& place, std::string_view fault) {
  refused_ = &place;
  Fail(kind, "`{}`: {}", PathOf(place), fault);
}

void SchemaSource::Lack(const JsonValue& place, std::string_view fault) {
  if (rigour_ == Rigour::kStrict) Refuse(ErrorKind::kUnsupported, place, fault);
  Skip(place);
}

bool SchemaSource::Attempt(const JsonValue& place, const std::function<void()>& work) {
  const size_t depth = expanding_.size();
  try {
    work();
    return true;
  } catch (const Error& error) {
    const bool is_passed_over =
        rigour_ == Rigour::kLooseTool ||
        (rigour_ == Rigour::kLooseFormat && error.kind() == ErrorKind::kUnsupported);
    if (!is_passed_over && refused_) throw;
    if (!is_passed_over) Refuse(error.kind(), place, error.what());
    Skip(refused_ ? *std::exchange(refused_, nullptr) : place);
    expanding_.resize(depth);
    return false;
  }
}

}  // namespace deltafin::text::grammar
