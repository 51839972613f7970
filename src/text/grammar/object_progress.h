#pragma once

#include <optional>
#include <vector>

#include "text/grammar/schema.h"

namespace deltafin::text::grammar {

// Tracks which keys may come next in one object. Undeclared keys may only follow the required ones,
// and no declared key may follow them, so they cannot put off what the schema demands. The shape
// must outlive it.
class ObjectProgress {
 public:
  // An index into the shape's properties, or nothing for an undeclared key.
  using Key = std::optional<size_t>;

  ObjectProgress() = default;
  // `levels_left` is how deep the object's values may nest.
  ObjectProgress(const Shape& object, int levels_left);

  const Shape& shape() const { return *object_; }
  // By property: whether it may not come next.
  const std::vector<bool>& barred() const { return barred_; }
  bool takes_other_keys() const { return others_fit_ && can_end_; }
  bool can_end() const { return can_end_; }
  bool HasKeyLeft() const;
  // The schema of the key's value, or null if that key may not come next.
  const SchemaNode* ValueOf(Key key) const;

  // Takes a key that may come next.
  void Write(Key key);

  bool operator==(const ObjectProgress&) const = default;

 private:
  void Settle();

  const Shape* object_ = nullptr;
  std::vector<bool> gone_;  // By property: written, skipped, or with no value that fits here.
  std::vector<bool> barred_;
  bool others_fit_ = false;
  bool can_end_ = true;
};

}  // namespace deltafin::text::grammar
