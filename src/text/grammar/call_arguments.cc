#include "text/grammar/call_arguments.h"

#include <algorithm>
#include <utility>

#include "text/json/json_reader.h"

namespace deltafin::text::grammar {

CallArguments::CallArguments(const Schema& parameters) {
  for (const Shape& shape : parameters.root().shapes) {
    if (shape.nesting != kImpossible) objects_.emplace_back(shape, kMaxNesting);
  }
}

bool CallArguments::CanEnd() const {
  return std::ranges::any_of(objects_, &ObjectProgress::can_end);
}

std::set<std::string> CallArguments::KeysLeft() const {
  std::set<std::string> keys;
  for (const ObjectProgress& object : objects_) {
    const std::vector<Property>& properties = object.shape().properties;
    for (size_t i = 0; i < properties.size(); ++i) {
      if (!object.barred()[i]) keys.insert(properties[i].key);
    }
  }
  return keys;
}

bool CallArguments::TakesOtherKeys() const {
  return std::ranges::any_of(objects_, &ObjectProgress::takes_other_keys);
}

std::set<JsonValue::Type> CallArguments::TypesOf(const std::string& key) const {
  std::set<JsonValue::Type> types;
  if (written_.contains(key)) return types;
  for (const ObjectProgress& object : objects_) {
    const SchemaNode* node = object.ValueOf(object.shape().PropertyIndex(key));
    if (!node) continue;
    for (const Shape& shape : node->shapes) {
      if (shape.nesting != kImpossible) types.insert(shape.type);
    }
  }
  return types;
}

ValueMatcher CallArguments::BeginValue(const std::string& key, JsonValue::Type type) {
  written_.insert(key);
  ValueMatcher value;
  for (size_t i = 0; i < objects_.size(); ++i) {
    const ObjectProgress::Key index = objects_[i].shape().PropertyIndex(key);
    if (const SchemaNode* node = objects_[i].ValueOf(index)) {
      value.ExpectArgument(*node, type, i);
      objects_[i].Write(index);
    }
  }
  return value;
}

void CallArguments::EndValue(const ValueMatcher& value) {
  std::vector<ObjectProgress> fitting;
  for (const int origin : value.FinishedOrigins()) fitting.push_back(std::move(objects_[origin]));
  objects_ = std::move(fitting);
}

ValueMatcher OtherKeyMatcher() {
  static const std::shared_ptr<const Schema> schema = [] {
    WorkBudget budget;
    return CompileSchema(ParseJson(R"({"pattern": "^[^\"&\\x00-\\x1F]*$"})", ""), {}, budget);
  }();
  ValueMatcher matcher;
  matcher.ExpectArgument(schema->root(), JsonValue::Type::kString, 0);
  return matcher;
}

}  // namespace deltafin::text::grammar
