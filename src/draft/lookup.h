#pragma once

#include "draft/drafter.h"

namespace deltafin::draft {

// Prompt lookup: finds the longest suffix that occurred earlier, and proposes what followed it.
class LookupDrafter final : public Drafter {
 public:
  std::string name() const override { return "lookup"; }
  Proposal Propose(const DraftText& text) override;
};

}  // namespace deltafin::draft
