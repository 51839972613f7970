#pragma once

// Each function here reads what a list of schemas, all of which must hold, says about one type.

#include <memory>
#include <set>

#include "text/grammar/schema_source.h"

namespace deltafin::text::grammar {

struct AllowedTypes {
  std::set<JsonValue::Type> types;
  bool integers_only = false;
};

AllowedTypes ReadTypes(SchemaSource& source, const JsonList& schemas);
NumberRule ReadNumberRule(SchemaSource& source, const Conjunction& way, bool integers_only);
std::shared_ptr<const TextRule> ReadTextRule(SchemaSource& source, const JsonList& schemas);

}  // namespace deltafin::text::grammar
