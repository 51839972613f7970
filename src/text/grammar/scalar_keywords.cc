#include "text/grammar/scalar_keywords.h"

#include <algorithm>
#include <array>
#include <utility>

#include "text/grammar/formats.h"

namespace deltafin::text::grammar {
namespace {

using Type = JsonValue::Type;

constexpr std::array kTypes = {Type::kNull,   Type::kBoolean, Type::kNumber,
                               Type::kString, Type::kArray,   Type::kObject};

struct BoundKeyword {
  std::string_view name;
  bool lower;
  bool exclusive;
};

constexpr auto kBounds = std::to_array<BoundKeyword>({{"minimum", true, false},
                                                      {"exclusiveMinimum", true, true},
                                                      {"maximum", false, false},
                                                      {"exclusiveMaximum", false, true}});

std::string TooManyDigits(const JsonValue& number) {
  return fmt::format("{:.40} cannot be enforced; keep to {} digits before the point and {} after",
                     number.text, kWholeDigits, kFractionDigits);
}

std::set<std::string_view> ReadTypeNames(SchemaSource& source, const JsonValue& keyword) {
  std::set<std::string_view> names;
  const bool is_list = keyword.type == Type::kArray;
  for (size_t i = 0; i < (is_list ? keyword.items.size() : 1); ++i) {
    const JsonValue& name = is_list ? source.Child(keyword, i) : keyword;
    if (name.text != "integer" && std::ranges::count(kTypes, name.text, JsonTypeName) == 0) {
      source.Refuse(ErrorKind::kInvalidInput, name,
                    "it must be one of null, boolean, integer, number, string, array, object");
    }
    names.insert(name.text);
  }
  return names;
}

void ReadNumberKeywords(SchemaSource& source, const JsonValue& schema, NumberRule& rule) {
  for (auto [name, lower, exclusive] : kBounds) {
    // In draft 4 the exclusive keywords were switches on the inclusive ones.
    const JsonValue* flag = source.Find(schema, lower ? "exclusiveMinimum" : "exclusiveMaximum");
    if (flag && flag->type == Type::kBoolean) {
      if (exclusive) continue;
      exclusive = flag->text == "true";
    }
    const JsonValue* keyword = source.Find(schema, name, Type::kNumber);
    if (!keyword) continue;
    const Rounded bound = RoundToFixed(keyword->text);
    if (lower ? bound.up > kLargestFixed : bound.down < -kLargestFixed) {
      source.Lack(*keyword, TooManyDigits(*keyword));
    } else if (lower) {
      rule.AtLeast(bound, exclusive);
    } else {
      rule.AtMost(bound, exclusive);
    }
  }
  const JsonValue* keyword = source.Find(schema, "multipleOf", Type::kNumber);
  if (!keyword) return;
  const Rounded step = RoundToFixed(keyword->text);
  if (step.up <= 0) source.Refuse(ErrorKind::kInvalidInput, *keyword, "it must be above 0");
  if (step.exact()) {
    rule.MultipleOf(step.up);
  } else {
    source.Lack(*keyword, TooManyDigits(*keyword));
  }
}

// In a loose schema even a pattern that seems malformed is skipped: it may be in another
// language's dialect.
void Narrow(SchemaSource& source, const JsonValue& keyword, const std::function<void()>& work) {
  const size_t spent = source.budget().spent();
  try {
    work();
  } catch (const Error& error) {
    if (source.rigour() == Rigour::kStrict) source.Refuse(error.kind(), keyword, error.what());
    source.Skip(keyword);
    source.budget().RefundTo(spent);
  }
}

}  // namespace

AllowedTypes ReadTypes(SchemaSource& source, const JsonList& schemas) {
  AllowedTypes allowed = {{kTypes.begin(), kTypes.end()}};
  for (const JsonValue* schema : schemas) {
    const JsonValue* keyword = source.Find(*schema, "type");
    if (!keyword) continue;
    std::set<std::string_view> names = ReadTypeNames(source, *keyword);
    if (names.contains("integer") && names.insert("number").second) allowed.integers_only = true;
    std::erase_if(allowed.types, [&](Type type) { return !names.contains(JsonTypeName(type)); });
  }
  return allowed;
}

NumberRule ReadNumberRule(SchemaSource& source, const Conjunction& way, bool integers_only) {
  NumberRule rule(integers_only);
  for (const JsonValue* schema : way.schemas) ReadNumberKeywords(source, *schema, rule);
  if (!way.values) return rule;
  std::vector<Fixed> values;
  for (const JsonValue* value : *way.values) {
    if (value->type != Type::kNumber) continue;
    source.budget().Spend(sizeof(Fixed) + value->text.size());
    const Rounded number = RoundToFixed(value->text);
    if (!number.exact()) {
      Fail(ErrorKind::kUnsupported, "in an `enum` or `const`, {}", TooManyDigits(*value));
    }
    values.push_back(number.up);
  }
  rule.OneOf(std::move(values));
  return rule;
}

std::shared_ptr<const TextRule> ReadTextRule(SchemaSource& source, const JsonList& schemas) {
  WorkBudget& budget = source.budget();
  Automaton automaton = AnyText();
  size_t min_length = 0;
  size_t max_length = kUnbounded;
  const JsonValue* longest_minimum = nullptr;
  for (const JsonValue* schema : schemas) {
    if (const size_t least = source.Count(*schema, "minLength").value_or(0); least > min_length) {
      min_length = least;
      longest_minimum = source.Find(*schema, "minLength");
    }
    max_length = std::min(max_length, source.Count(*schema, "maxLength").value_or(kUnbounded));
    if (const JsonValue* pattern = source.Find(*schema, "pattern", Type::kString)) {
      Narrow(source, *pattern, [&] {
        automaton = Intersect(automaton, CompilePattern(pattern->text, budget), budget);
      });
    }
    const JsonValue* name = source.Find(*schema, "format", Type::kString);
    if (const StringFormat* format = name ? FindFormat(name->text) : nullptr) {
      Narrow(source, *name, [&] { automaton = Intersect(automaton, format->automaton, budget); });
      max_length = std::min(max_length, format->max_length);
    }
  }
  std::shared_ptr<const TextRule> rule;
  if (longest_minimum) {
    Narrow(source, *longest_minimum, [&] {
      rule = std::make_shared<const TextRule>(automaton, min_length, max_length, budget);
    });
  }
  return rule ? rule
              : std::make_shared<const TextRule>(std::move(automaton), 0, max_length, budget);
}

}  // namespace deltafin::text::grammar
