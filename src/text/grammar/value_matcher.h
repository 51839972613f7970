#pragma once

#include <string_view>
#include <vector>

#include "text/grammar/value_parse.h"

namespace deltafin::text::grammar {

// Follows a value byte by byte in all the ways that its schema allows. As long as it is alive, the
// value can be finished. It is a small value type; the schemas must outlive it.
class ValueMatcher {
 public:
  // Dead until given a way to start.
  ValueMatcher() = default;

  // JSON, with blanks around it if the model likes.
  void ExpectDocument(const SchemaNode& node);
  // A tool's argument of this type: raw text for a string, else JSON. See FinishedOrigins().
  void ExpectArgument(const SchemaNode& node, JsonValue::Type type, int origin);

  ValueMatcher After(char byte) const;
  ValueMatcher After(std::string_view bytes) const;

  bool alive() const { return !parses_.empty(); }
  bool finished() const;
  // The origins under which the bytes so far are a whole value: sorted and distinct.
  std::vector<int> FinishedOrigins() const;

  // It allows a part of what this matcher does, which must be alive.
  ValueMatcher FirstWay() const;
  size_t ways() const { return parses_.size(); }
  size_t Hash() const;
  bool operator==(const ValueMatcher&) const = default;

 private:
  std::vector<ValueParse> parses_;
};

}  // namespace deltafin::text::grammar
