#pragma once

#include "text/grammar/schema_source.h"

namespace deltafin::text::grammar {

// A `oneOf` is expanded like an `anyOf`, which is right only if no value fits two branches. This
// refuses or skips each `oneOf` of `source` whose branches are not told apart by their types, by
// their listed values, or by the listed values of a required property.
void RequireDisjointBranches(SchemaSource& source);

}  // namespace deltafin::text::grammar
