#include "text/grammar/open_alternatives.h"

#include <algorithm>
#include <map>

namespace deltafin::text::grammar {

void OpenAlternatives::RequireFew(const SchemaNode& node) {
  met_.clear();
  unvisited_.clear();
  Enter({&node});
  while (!unvisited_.empty()) {
    const Containers& next = *unvisited_.back();
    unvisited_.pop_back();
    VisitMembers(next);
  }
  proven_.merge(met_);
}

// A scalar is read once for each alternative around it, while an array or an object is shared by
// them all. A value's first byte tells its type, so types do not add up.
void OpenAlternatives::Enter(const std::vector<const SchemaNode*>& nodes) {
  std::map<JsonValue::Type, Containers> by_type;
  for (const SchemaNode* node : nodes) {
    if (nodes.size() > 1) budget_.Spend(node->shapes.size());
    for (const Shape& shape : node->shapes) by_type[shape.type].push_back(&shape);
  }
  for (auto& [type, shapes] : by_type) {
    const bool is_container = type == JsonValue::Type::kArray || type == JsonValue::Type::kObject;
    if (is_container) {
      std::ranges::sort(shapes);
      shapes.erase(std::unique(shapes.begin(), shapes.end()), shapes.end());
    }
    if (shapes.size() > kMaxOpenAlternatives) {
      Fail(ErrorKind::kUnsupported,
           "its alternatives and those within them multiply to more than {}; merge or remove some",
           kMaxOpenAlternatives);
    }
    // The members of a single container are checked as nodes of their own.
    if (!is_container || shapes.size() == 1 || proven_.contains(shapes)) continue;
    budget_.Spend(sizeof(Containers) + sizeof(void*) * shapes.size());
    if (const auto [entry, is_new] = met_.insert(std::move(shapes)); is_new)
      unvisited_.push_back(&*entry);
  }
}

void OpenAlternatives::VisitMembers(const Containers& containers) {
  const auto enter_each = [&](const auto& member_of) {
    budget_.Spend(containers.size());
    std::vector<const SchemaNode*> members;
    for (const Shape* shape : containers) members.push_back(member_of(*shape));
    Enter(members);
  };
  std::set<std::string_view> keys;
  size_t first_items = 0;
  for (const Shape* shape : containers) {
    budget_.Spend(shape->properties.size());
    for (const Property& property : shape->properties) keys.insert(property.key);
    first_items = std::max(first_items, shape->first_items.size());
  }
  for (const std::string_view key : keys) {
    enter_each([&](const Shape& shape) {
      const std::optional<size_t> index = shape.PropertyIndex(key);
      return index ? shape.properties[*index].value : shape.others;
    });
  }
  // The last index stands for the further items, or the other keys.
  for (size_t index = 0; index <= first_items; ++index)
    enter_each([&](const Shape& shape) { return &shape.Item(index); });
}

}  // namespace deltafin::text::grammar
