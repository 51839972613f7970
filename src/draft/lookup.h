#pragma once

#include "draft/drafter.h"

namespace deltafin::draft {

// Finds the longest end of the text that has come before, and proposes what followed it then.
class LookupDrafter final : public Drafter {
 public:
  std::string name() const override { return "lookup"; }
  Proposal Propose(const DraftText& text) override;
};

}  // namespace deltafin::draft
