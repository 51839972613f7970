#pragma once

#include <string_view>
#include <vector>

#include "text/grammar/value_parse.h"

namespace deltafin::text::grammar {

// Matches a value byte by byte, following every parse that its schema allows. As long as it is
// alive, the value can be finished. It is a small value type; the schemas must outlive it.
class ValueMatcher {
 public:
  // A new matcher is dead until ExpectDocument() or ExpectArgument() is called.
  ValueMatcher() = default;

  // Expects JSON, with optional blanks around it.
  void ExpectDocument(const SchemaNode& node);
  // Expects a tool's argument of this type: raw text for a string, else JSON. `origin` is a label
  // that FinishedOrigins() returns.
  void ExpectArgument(const SchemaNode& node, JsonValue::Type type, int origin);

  ValueMatcher After(char byte) const;
  ValueMatcher After(std::string_view bytes) const;

  bool alive() const { return !parses_.empty(); }
  bool finished() const;
  // The origins under which the bytes so far are a whole value: sorted and distinct.
  std::vector<int> FinishedOrigins() const;

  // Returns a matcher of only the first parse, which allows less. This matcher must be alive.
  ValueMatcher FirstParse() const;
  size_t ways() const { return parses_.size(); }
  size_t Hash() const;
  bool operator==(const ValueMatcher&) const = default;

 private:
  std::vector<ValueParse> parses_;
};

}  // namespace deltafin::text::grammar
