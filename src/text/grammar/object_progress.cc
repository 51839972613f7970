#include "text/grammar/object_progress.h"

#include <algorithm>

namespace deltafin::text::grammar {

ObjectProgress::ObjectProgress(const Shape& object, int levels_left)
    : object_(&object), others_fit_(object.others->nesting <= levels_left) {
  for (const Property& property : object.properties) {
    gone_.push_back(property.value->nesting > levels_left);
  }
  Settle();
}

bool ObjectProgress::HasKeyLeft() const {
  return takes_other_keys() || std::find(barred_.begin(), barred_.end(), false) != barred_.end();
}

const SchemaNode* ObjectProgress::ValueOf(Key key) const {
  if (!key) return takes_other_keys() ? object_->others : nullptr;
  return barred_[*key] ? nullptr : object_->properties[*key].value;
}

void ObjectProgress::Write(Key key) {
  const std::vector<Property>& properties = object_->properties;
  for (size_t i = 0; i < properties.size(); ++i) {
    if (!key || i == *key || properties[i].rank < properties[*key].rank) gone_[i] = true;
  }
  Settle();
}

void ObjectProgress::Settle() {
  const std::vector<Property>& properties = object_->properties;
  size_t next_required_rank = kUnbounded;
  for (size_t i = 0; i < properties.size(); ++i) {
    if (properties[i].required && !gone_[i]) {
      next_required_rank = std::min(next_required_rank, properties[i].rank);
    }
  }
  can_end_ = next_required_rank == kUnbounded;
  barred_ = gone_;
  for (size_t i = 0; i < properties.size(); ++i) {
    if (properties[i].rank > next_required_rank) barred_[i] = true;
  }
}

}  // namespace deltafin::text::grammar
