#include "text/grammar/one_of.h"

#include <algorithm>
#include <set>
#include <utility>

#include "text/grammar/scalar_keywords.h"

namespace deltafin::text::grammar {
namespace {

using Type = JsonValue::Type;

// What holds for every value that satisfies a branch in one way.
struct Outline {
  size_t branch;
  std::set<Type> types;
  std::optional<JsonList> values;
  std::set<std::string_view> required;
  std::map<std::string_view, JsonList> tags;  // The properties that take only listed values.
};

// The values that `enum` and `const` list, or nothing if the schemas admit others too.
std::optional<JsonList> ListedValues(SchemaSource& source, const JsonList& schemas) {
  JsonList values;
  for (const Conjunction& way : source.Expand({.schemas = schemas})) {
    if (!way.values) return std::nullopt;
    values.insert(values.end(), way.values->begin(), way.values->end());
  }
  return values;
}

Outline OutlineOf(SchemaSource& source, const Conjunction& way, size_t branch) {
  const AllowedTypes allowed = ReadTypes(source, way.schemas);
  Outline outline{.branch = branch, .values = way.values};
  for (const Type type : allowed.types) {
    const auto has_type = [&](const JsonValue* value) { return value->type == type; };
    if (!way.values || std::ranges::any_of(*way.values, has_type)) outline.types.insert(type);
  }
  if (!outline.types.contains(Type::kObject)) return outline;

  std::map<std::string_view, JsonList> declarations;
  for (const JsonValue* schema : way.schemas) {
    const JsonValue* properties = source.Find(*schema, "properties", Type::kObject);
    for (size_t i = 0; properties && i < properties->keys.size(); ++i) {
      declarations[properties->keys[i]].push_back(&source.Child(*properties, i));
    }
    const JsonValue* required = source.Find(*schema, "required", Type::kArray);
    for (size_t i = 0; required && i < required->items.size(); ++i) {
      source.budget().Spend(sizeof(std::string) + required->items[i].text.size());
      outline.required.insert(required->items[i].text);
    }
  }
  for (const auto& [key, schemas] : declarations) {
    if (std::optional<JsonList> values = ListedValues(source, schemas)) {
      outline.tags[key] = std::move(*values);
    }
  }
  return outline;
}

bool ShareAValue(SchemaSource& source, const JsonList& a, const JsonList& b) {
  return std::ranges::find_first_of(a, b, [&](const JsonValue* x, const JsonValue* y) {
           return source.Equal(*x, *y);
         }) != a.end();
}

// It is enough that one side requires the tag property: an object that fits both then has it.
bool DifferInATag(SchemaSource& source, const Outline& a, const Outline& b) {
  return std::ranges::any_of(a.tags, [&](const auto& tag) {
    const auto& [key, values] = tag;
    source.budget().Spend(1 + key.size());
    const auto other = b.tags.find(key);
    return other != b.tags.end() && (a.required.contains(key) || b.required.contains(key)) &&
           !ShareAValue(source, values, other->second);
  });
}

bool AreDisjoint(SchemaSource& source, const Outline& a, const Outline& b) {
  if (a.values && b.values && !ShareAValue(source, *a.values, *b.values)) return true;
  return std::ranges::all_of(a.types, [&](Type type) {
    return !b.types.contains(type) || (type == Type::kObject && DifferInATag(source, a, b));
  });
}

void CheckBranches(SchemaSource& source, const OneOfBranches& one_of) {
  std::vector<Outline> earlier;
  for (size_t branch = 0; branch < one_of.ways.size(); ++branch) {
    for (const Conjunction& way : one_of.ways[branch]) {
      source.budget().Spend(sizeof(Outline) + 8 * earlier.size());
      Outline outline = OutlineOf(source, way, branch);
      for (const Outline& other : earlier) {
        if (other.branch == branch || AreDisjoint(source, other, outline)) continue;
        source.Refuse(ErrorKind::kUnsupported, *one_of.list,
                      fmt::format("a value might fit both branches {} and {}; use `anyOf`, or tell "
                                  "them apart by `type` or by a required `const` property",
                                  other.branch, branch));
      }
      earlier.push_back(std::move(outline));
    }
  }
}

}  // namespace

void RequireDisjointBranches(SchemaSource& source) {
  while (const std::optional<OneOfBranches> one_of = source.TakeUncheckedOneOf()) {
    const size_t spent = source.budget().spent();
    if (!source.Attempt(*one_of->list, [&] { CheckBranches(source, *one_of); }))
      source.budget().RefundTo(spent);
  }
}

}  // namespace deltafin::text::grammar
