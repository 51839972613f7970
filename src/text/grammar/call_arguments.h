#pragma once

#include <set>
#include <string>
#include <vector>

#include "text/grammar/object_progress.h"
#include "text/grammar/value_matcher.h"

namespace deltafin::text::grammar {

// Tracks the arguments of one call, which K3 writes as tags and not as a JSON object. Whatever it
// allows leaves a way to finish the call. The schema must outlive it.
class CallArguments {
 public:
  CallArguments() = default;
  explicit CallArguments(const Schema& parameters);

  bool CanEnd() const;
  // The declared keys that may come next.
  std::set<std::string> KeysLeft() const;
  bool TakesOtherKeys() const;
  // The types that the value of `key` may have. Empty if that key may not come next.
  std::set<JsonValue::Type> TypesOf(const std::string& key) const;

  ValueMatcher BeginValue(const std::string& key, JsonValue::Type type);
  // `value` is the matcher from BeginValue(), now finished.
  void EndValue(const ValueMatcher& value);

 private:
  std::vector<ObjectProgress> objects_;  // The alternatives that the arguments so far fit.
  std::set<std::string> written_;
};

// Matches the text of an undeclared key: any that needs no escapes in a tag.
ValueMatcher OtherKeyMatcher();

}  // namespace deltafin::text::grammar
