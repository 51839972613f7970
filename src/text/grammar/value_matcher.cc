#include "text/grammar/value_matcher.h"

#include <algorithm>
#include <set>

namespace deltafin::text::grammar {

void ValueMatcher::ExpectDocument(const SchemaNode& node) {
  parses_.push_back(ValueParse::Document(node));
}

void ValueMatcher::ExpectArgument(const SchemaNode& node, JsonValue::Type type, int origin) {
  for (const Shape& shape : node.shapes) {
    if (shape.type == type && shape.nesting != kImpossible) {
      parses_.push_back(ValueParse::Argument(shape, origin));
    }
  }
}

ValueMatcher ValueMatcher::After(char byte) const {
  ValueMatcher next;
  for (const ValueParse& parse : parses_) parse.Step(byte, next.parses_);
  if (byte == '{' || byte == '[') ValueParse::ShareOpened(next.parses_);
  return next;
}

ValueMatcher ValueMatcher::After(std::string_view bytes) const {
  ValueMatcher next = *this;
  for (const char byte : bytes) next = next.After(byte);
  return next;
}

bool ValueMatcher::finished() const { return std::ranges::any_of(parses_, &ValueParse::Finished); }

std::vector<int> ValueMatcher::FinishedOrigins() const {
  std::set<int> origins;
  for (const ValueParse& parse : parses_) {
    if (parse.Finished()) origins.insert(parse.origin());
  }
  return {origins.begin(), origins.end()};
}

ValueMatcher ValueMatcher::FirstParse() const {
  ValueMatcher first;
  first.parses_.push_back(parses_.front());
  return first;
}

size_t ValueMatcher::Hash() const {
  size_t hash = 0;
  for (const ValueParse& parse : parses_) hash = hash * 1'000'003 + parse.Hash();
  return hash;
}

}  // namespace deltafin::text::grammar
