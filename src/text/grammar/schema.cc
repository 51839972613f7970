#include "text/grammar/schema.h"

#include <algorithm>
#include <map>
#include <set>
#include <tuple>
#include <utility>

#include "text/grammar/one_of.h"
#include "text/grammar/open_alternatives.h"
#include "text/grammar/scalar_keywords.h"
#include "text/grammar/schema_source.h"

namespace deltafin::text::grammar {
namespace {

using Type = JsonValue::Type;

int NestingOf(const Shape& shape) {
  if (shape.type != Type::kArray && shape.type != Type::kObject) return 0;
  int inner = shape.min_items > shape.first_items.size() ? shape.others->nesting : 0;
  for (size_t i = 0; i < std::min(shape.min_items, shape.first_items.size()); ++i) {
    inner = std::max(inner, shape.first_items[i]->nesting);
  }
  for (const Property& property : shape.properties) {
    if (property.required) inner = std::max(inner, property.value->nesting);
  }
  return std::min(inner + 1, kImpossible);
}

// Iterates `nesting` to a fixed point, as schemas recurse. Round n + 1 settles a node of n levels.
void SettleNesting(Schema& schema) {
  for (bool changed = true; std::exchange(changed, false);) {
    for (size_t i = schema.nodes.size(); i > 0; --i) {
      SchemaNode& node = schema.nodes[i - 1];
      for (Shape& shape : node.shapes) {
        shape.nesting = NestingOf(shape);
        changed |= shape.nesting < node.nesting;
        node.nesting = std::min(node.nesting, shape.nesting);
      }
    }
  }
}

// A node stands for a set of subschemas that all apply to one value. Nodes are made from a queue,
// and each set only once, so recursive references need no recursion here.
class SchemaCompiler {
 public:
  SchemaCompiler(const JsonValue& root, const SchemaOptions& options, WorkBudget& budget)
      : root_(root), object_only_(options.object_only), source_(root, options, budget) {}

  std::shared_ptr<const Schema> Compile() {
    // The root node is not shared with `"$ref": "#"`, to which `object_only_` does not apply.
    schema_->nodes.emplace_back();
    demands_.push_back({.schemas = {&root_}});
    for (size_t i = 0; i < demands_.size(); ++i) {
      if (!TryToFill(i, Alternatives::kKept) && !TryToFill(i, Alternatives::kSkipped)) Loosen(i);
      RequireDisjointBranches(source_);
    }
    // Inner values are checked first, so that as little as possible is skipped.
    OpenAlternatives open(source_.budget());
    for (size_t i = demands_.size(); i-- > 0;) {
      const size_t spent = source_.budget().spent();
      if (source_.Attempt(PlaceOf(i), [&] { open.RequireFew(schema_->nodes[i]); })) continue;
      source_.budget().RefundTo(spent);
      Loosen(i);
    }
    schema_->unenforced.assign(source_.unenforced().begin(), source_.unenforced().end());
    SettleNesting(*schema_);
    if (!schema_->root().possible()) RefuseImpossible();
    return std::move(schema_);
  }

 private:
  using Alternatives = SchemaSource::Alternatives;

  bool TryToFill(size_t index, Alternatives alternatives) {
    const size_t spent = source_.budget().spent();
    const size_t nodes = demands_.size();
    if (source_.Attempt(PlaceOf(index), [&] { Fill(index, alternatives); })) return true;
    schema_->nodes[index].shapes = {};
    if (demands_.size() == nodes) source_.budget().RefundTo(spent);
    return false;
  }

  // Lets the node be any value.
  void Loosen(size_t index) {
    static const std::shared_ptr<const Schema> any = [] {
      WorkBudget budget;
      return CompileSchema(JsonObject(), {}, budget);
    }();
    schema_->nodes[index].shapes = (index == 0 && object_only_ ? AnyObject() : any)->root().shapes;
  }

  const JsonValue& PlaceOf(size_t node) const {
    return demands_[node].schemas.empty() ? root_ : *demands_[node].schemas[0];
  }

  // Follows required properties to the one that is at fault.
  [[noreturn]] void RefuseImpossible() {
    const SchemaNode* culprit = &schema_->root();
    for (int level = 0; level < kMaxNesting && culprit->shapes.size() == 1; ++level) {
      const std::vector<Property>& properties = culprit->shapes[0].properties;
      const auto found = std::ranges::find_if(properties, [](const Property& property) {
        return property.required && !property.value->possible();
      });
      if (found == properties.end()) break;
      culprit = found->value;
    }
    size_t index = 0;
    while (&schema_->nodes[index] != culprit) ++index;
    source_.Refuse(ErrorKind::kInvalidInput, PlaceOf(index),
                   fmt::format("no {} can satisfy it{}; relax it",
                               index == 0 && object_only_ ? "object" : "value",
                               culprit->shapes.empty()
                                   ? ""
                                   : fmt::format(" within {} levels of nesting", kMaxNesting)));
  }

  const SchemaNode* NodeFor(JsonList schemas, const JsonValue* constant = nullptr) {
    source_.budget().Spend(sizeof(SchemaNode) + 16 * schemas.size());
    const auto [entry, is_new] = nodes_.try_emplace({schemas, constant, may_need_more_keys_});
    if (is_new) {
      entry->second = &schema_->nodes.emplace_back();
      demands_.push_back(
          {.schemas = std::move(schemas), .may_need_more_keys = may_need_more_keys_});
      if (constant) demands_.back().values = JsonList{constant};
    }
    return entry->second;
  }

  void Fill(size_t index, Alternatives alternatives) {
    std::vector<Shape>& shapes = schema_->nodes[index].shapes;
    std::set<std::u32string> words;  // One shape for all, however many alternatives list them.
    for (const Conjunction& way : source_.Expand(demands_[index], alternatives)) {
      may_need_more_keys_ =
          source_.rigour() == Rigour::kLooseFormat &&
          (demands_[index].may_need_more_keys || std::ranges::any_of(way.schemas, [&](auto* each) {
             return source_.IsPartlyRead(*each);
           }));
      const AllowedTypes allowed = ReadTypes(source_, way.schemas);
      for (const Type type : allowed.types) {
        if (index == 0 && object_only_ && type != Type::kObject) continue;
        source_.budget().Spend(sizeof(Shape));
        if (type == Type::kString) {
          AddStrings(way, shapes, words);
        } else if (type == Type::kNumber) {
          NumberRule rule = ReadNumberRule(source_, way, allowed.integers_only);
          if (rule.satisfiable()) shapes.push_back({.type = type, .number = std::move(rule)});
        } else if (type == Type::kNull || type == Type::kBoolean) {
          AddLiterals(way, type, shapes);
        } else {
          AddContainers(way, type, shapes);
        }
      }
      if (shapes.size() > kMaxAlternatives) {
        Fail(ErrorKind::kUnsupported, "it has more than {} alternatives; merge or remove some",
             kMaxAlternatives);
      }
    }
    if (!words.empty()) {
      shapes.push_back({.type = Type::kString, .words = Words(words.begin(), words.end())});
    }
  }

  static void AddLiterals(const Conjunction& way, Type type, std::vector<Shape>& shapes) {
    for (const std::string_view spelling : {"null", "true", "false"}) {
      if ((spelling == "null") != (type == Type::kNull)) continue;
      const auto is_this = [&](const JsonValue* value) {
        return value->type == type && (type == Type::kNull || value->text == spelling);
      };
      if (!way.values || std::ranges::any_of(*way.values, is_this)) {
        shapes.push_back({.type = type, .spelling = spelling});
      }
    }
  }

  void AddStrings(const Conjunction& way, std::vector<Shape>& shapes,
                  std::set<std::u32string>& words) {
    std::shared_ptr<const TextRule> rule = ReadTextRule(source_, way.schemas);
    if (!rule->satisfiable()) return;
    if (!way.values) {
      shapes.push_back({.type = Type::kString, .text = std::move(rule)});
      return;
    }
    for (const JsonValue* value : *way.values) {
      if (value->type != Type::kString) continue;
      source_.budget().Spend(sizeof(std::u32string) + 4 * value->text.size());
      std::u32string word = ToCodePoints(value->text);
      if (rule->Accepts(word)) words.insert(std::move(word));
    }
  }

  void AddContainers(const Conjunction& way, Type type, std::vector<Shape>& shapes) {
    for (const JsonValue* constant : way.values.value_or(JsonList{nullptr})) {
      if (constant && constant->type != type) continue;
      source_.budget().Spend(sizeof(Shape));
      Shape shape = type == Type::kArray ? ArrayShape(way.schemas, constant)
                                         : ObjectShape(way.schemas, constant);
      if (shape.min_items <= shape.max_items) shapes.push_back(std::move(shape));
    }
  }

  struct ItemKeywords {
    const JsonValue* tuple;  // Either pointer may be null.
    const JsonValue* rest;
  };

  // Before draft 2020-12, a tuple was a list of `items` followed by `additionalItems`.
  ItemKeywords ReadItemKeywords(const JsonValue& schema) {
    const JsonValue* prefix = source_.Find(schema, "prefixItems", Type::kArray);
    const JsonValue* items = source_.Find(schema, "items");
    if (prefix || !items || items->type != Type::kArray) return {prefix, items};
    return {items, source_.Find(schema, "additionalItems")};
  }

  // The subschemas that apply to an item.
  JsonList ItemSchemas(const std::vector<ItemKeywords>& keywords, size_t index) {
    source_.budget().Spend(keywords.size());
    JsonList found;
    for (const auto& [tuple, rest] : keywords) {
      if (tuple && index < tuple->items.size()) {
        found.push_back(&source_.Child(*tuple, index));
      } else if (rest) {
        found.push_back(rest);
      }
    }
    return found;
  }

  Shape ArrayShape(const JsonList& schemas, const JsonValue* constant) {
    Shape shape{.type = Type::kArray};
    if (constant) shape.min_items = shape.max_items = constant->items.size();
    std::vector<ItemKeywords> keywords;
    size_t tuple_size = 0;
    for (const JsonValue* schema : schemas) {
      shape.min_items = std::max(shape.min_items, source_.Count(*schema, "minItems").value_or(0));
      shape.max_items =
          std::min(shape.max_items, source_.Count(*schema, "maxItems").value_or(kUnbounded));
      const JsonValue* tuple = keywords.emplace_back(ReadItemKeywords(*schema)).tuple;
      if (tuple) tuple_size = std::max(tuple_size, tuple->items.size());
    }
    for (size_t i = 0; i < (constant ? constant->items.size() : tuple_size); ++i) {
      shape.first_items.push_back(
          NodeFor(ItemSchemas(keywords, i), constant ? &constant->items[i] : nullptr));
    }
    shape.others = NodeFor(ItemSchemas(keywords, tuple_size));
    return shape;
  }

  struct Demand {
    size_t position = 0;  // The key's place, by first mention.
    bool required = false;
    const JsonValue* constant = nullptr;
    std::map<const JsonValue*, const JsonValue*> declarations;  // Keyed by the declaring schema.
  };

  std::map<std::string_view, Demand> NamedKeys(const JsonList& schemas, const JsonValue* constant) {
    std::map<std::string_view, Demand> keys;
    const auto demand = [&](const std::string& key) -> Demand& {
      source_.budget().Spend(sizeof(Demand) + 5 * key.size());
      return keys.try_emplace(key, Demand{.position = keys.size()}).first->second;
    };
    for (const JsonValue* schema : schemas) {
      const JsonValue* properties = source_.Find(*schema, "properties", Type::kObject);
      for (size_t i = 0; properties && i < properties->keys.size(); ++i) {
        demand(properties->keys[i]).declarations[schema] = &source_.Child(*properties, i);
      }
    }
    for (size_t i = 0; constant && i < constant->keys.size(); ++i) {
      Demand& member = demand(constant->keys[i]);
      member.required = true;
      member.constant = &constant->items[i];
    }
    for (const JsonValue* schema : schemas) {
      const JsonValue* required = source_.Find(*schema, "required", Type::kArray);
      for (size_t i = 0; required && i < required->items.size(); ++i) {
        if (required->items[i].type != Type::kString) {
          source_.Refuse(ErrorKind::kInvalidInput, *required, "it must list strings");
        }
        demand(required->items[i].text).required = true;
      }
    }
    return keys;
  }

  // The subschemas that apply to a member.
  JsonList MemberSchemas(const JsonList& schemas, const Demand& demand) {
    JsonList found;
    for (const JsonValue* schema : schemas) {
      if (demand.declarations.contains(schema)) {
        found.push_back(demand.declarations.at(schema));
        continue;
      }
      const JsonValue* others = source_.Find(*schema, "additionalProperties");
      // Patterns that were skipped could admit any key.
      if (others && !schema->Find("patternProperties")) found.push_back(others);
    }
    return found;
  }

  // Whoever lists properties and says nothing of others expects none, though they would be valid.
  bool ImpliesNoOtherKeys(const JsonList& schemas) {
    const auto any_has = [&](std::string_view keyword) {
      return std::ranges::any_of(schemas, [&](const JsonValue* schema) {
        return source_.Find(*schema, keyword) != nullptr;
      });
    };
    return source_.rigour() != Rigour::kLooseTool && any_has("properties") &&
           !any_has("additionalProperties") && !may_need_more_keys_;
  }

  Shape ObjectShape(const JsonList& schemas, const JsonValue* constant) {
    Shape shape{.type = Type::kObject};
    for (const auto& [key, demand] : NamedKeys(schemas, constant)) {
      const SchemaNode* value = constant && !demand.constant
                                    ? Nothing()
                                    : NodeFor(MemberSchemas(schemas, demand), demand.constant);
      // The prompt shows keys sorted, so a model that goes by it could skip optional ones for good.
      const size_t rank = source_.rigour() == Rigour::kLooseTool ? 0 : demand.position;
      shape.properties.push_back({std::string(key), value, demand.required, rank});
      shape.words.push_back(ToCodePoints(key));
    }
    shape.others =
        constant || ImpliesNoOtherKeys(schemas) ? Nothing() : NodeFor(MemberSchemas(schemas, {}));
    return shape;
  }

  const SchemaNode* Nothing() {
    if (!nothing_) {
      nothing_ = &schema_->nodes.emplace_back();
      demands_.push_back({.values = JsonList()});
    }
    return nothing_;
  }

  const JsonValue& root_;
  bool object_only_;
  SchemaSource source_;
  std::shared_ptr<Schema> schema_ = std::make_shared<Schema>();
  std::deque<Conjunction> demands_;  // By node.
  std::map<std::tuple<JsonList, const JsonValue*, bool>, const SchemaNode*> nodes_;
  const SchemaNode* nothing_ = nullptr;
  bool may_need_more_keys_ = false;  // Holds for the conjunction being compiled.
};

}  // namespace

const SchemaNode& Shape::Item(size_t index) const {
  return index < first_items.size() ? *first_items[index] : *others;
}

std::optional<size_t> Shape::PropertyIndex(std::string_view key) const {
  const auto found = std::ranges::lower_bound(properties, key, {}, &Property::key);
  if (found == properties.end() || found->key != key) return std::nullopt;
  return found - properties.begin();
}

std::shared_ptr<const Schema> CompileSchema(const JsonValue& json, const SchemaOptions& options,
                                            WorkBudget& budget) {
  return SchemaCompiler(json, options, budget).Compile();
}

std::shared_ptr<const Schema> AnyObject() {
  static const std::shared_ptr<const Schema> schema = [] {
    WorkBudget budget;
    return CompileSchema({.type = Type::kObject}, {.object_only = true}, budget);
  }();
  return schema;
}

}  // namespace deltafin::text::grammar
