#pragma once

// A compiled JSON Schema, with its references and combinations resolved.

#include <deque>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "text/grammar/number_rules.h"
#include "text/grammar/pattern.h"
#include "text/grammar/schema_limits.h"
#include "text/grammar/string_rules.h"
#include "text/json/json_value.h"

namespace deltafin::text::grammar {

inline constexpr int kImpossible = kMaxNesting + 1;

struct SchemaNode;

struct Property {
  std::string key;
  const SchemaNode* value;
  bool required;
  size_t rank;  // A property may not follow one of a higher rank.
};

// A set of values of one type.
struct Shape {
  JsonValue::Type type;
  int nesting = 0;  // The fewest levels of arrays and objects that a value needs, or kImpossible.

  std::string_view spelling;  // The text of null, true or false.
  NumberRule number;
  std::shared_ptr<const TextRule> text;  // If null, a string must be one of `words`.
  Words words;                           // A string's listed values, or an object's keys.

  std::vector<const SchemaNode*> first_items;
  size_t min_items = 0;
  size_t max_items = kUnbounded;
  std::vector<Property> properties;    // Sorted by key.
  const SchemaNode* others = nullptr;  // Further items, or the values of other keys.

  const SchemaNode& Item(size_t index) const;
  std::optional<size_t> PropertyIndex(std::string_view key) const;
};

// The values that have any of these shapes.
struct SchemaNode {
  std::vector<Shape> shapes;
  int nesting = kImpossible;  // The least `nesting` of the shapes.

  bool possible() const { return nesting != kImpossible; }
};

// A compiled schema. It never changes, and does not refer to the JSON that it was made from.
struct Schema {
  std::deque<SchemaNode> nodes;
  std::vector<std::string> unenforced;  // The JSON paths of the keywords that were skipped.

  const SchemaNode& root() const { return nodes.front(); }
};

// How strictly a schema is read. A loose schema is one without `"strict": true`.
enum class Rigour {
  // Properties keep their order, and `properties` without `additionalProperties` admits no others.
  kStrict,
  // Like kStrict, but keywords that cannot be enforced are skipped.
  kLooseFormat,
  // Skips malformed keywords too, and narrows objects no further than the schema says.
  kLooseTool,
};

struct SchemaOptions {
  std::string path;          // Where the schema is in the request, for errors.
  bool object_only = false;  // Whether the root must also be an object.
  Rigour rigour = Rigour::kStrict;
};

// Compiles a schema. Throws kInvalidInput if no value fits it or, except for a loose tool, if it is
// malformed. If strict, throws kUnsupported for an unenforceable keyword or a size over the limits.
std::shared_ptr<const Schema> CompileSchema(const JsonValue& json, const SchemaOptions& options,
                                            WorkBudget& budget);

// The schema of all objects.
std::shared_ptr<const Schema> AnyObject();

}  // namespace deltafin::text::grammar
