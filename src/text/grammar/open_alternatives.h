#pragma once

#include <set>
#include <vector>

#include "text/grammar/schema.h"

namespace deltafin::text::grammar {

// A matcher follows every alternative that is still open, and each costs time at every token.
// Nested alternatives multiply, so their number is checked before a schema is used.
class OpenAlternatives {
 public:
  explicit OpenAlternatives(WorkBudget& budget) : budget_(budget) {}

  // Throws kUnsupported if, somewhere within a value of that node, more than kMaxOpenAlternatives
  // could be open at once.
  void RequireFew(const SchemaNode& node);

 private:
  using Containers = std::vector<const Shape*>;  // Arrays, or else objects. Sorted and distinct.

  void Enter(const std::vector<const SchemaNode*>& nodes);
  void VisitMembers(const Containers& containers);

  WorkBudget& budget_;
  std::set<Containers> proven_;
  std::set<Containers> met_;  // The sets met in the check under way.
  std::vector<const Containers*> unvisited_;
};

}  // namespace deltafin::text::grammar
