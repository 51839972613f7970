#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

#include "text/grammar/characters.h"
#include "text/grammar/schema_limits.h"

namespace deltafin::text::grammar {

// A deterministic automaton over code points, which starts in state 0. No edge takes a surrogate.
struct Automaton {
  struct Edge {
    CodeRange codes;
    uint32_t target;
  };
  struct State {
    std::vector<Edge> edges;  // Sorted and disjoint.
    bool accepts = false;
  };

  std::vector<State> states;
};

Automaton AnyText();

// Builds the automaton of the texts that contain a match. Throws as ParsePattern() does, and
// kUnsupported if it grows too large.
Automaton CompilePattern(std::string_view pattern, WorkBudget& budget);

// Builds the automaton of the texts that both accept. Throws kUnsupported if it grows too large.
Automaton Intersect(const Automaton& a, const Automaton& b, WorkBudget& budget);

}  // namespace deltafin::text::grammar
