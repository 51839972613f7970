#pragma once

#include <string_view>

#include "text/grammar/automaton.h"
#include "text/grammar/pattern.h"

namespace deltafin::text::grammar {

// A value of the `format` keyword.
struct StringFormat {
  Automaton automaton;
  size_t max_length = kUnbounded;
};

// Returns a format that lives as long as the program, or null for an unknown name, which JSON
// Schema makes an annotation.
const StringFormat* FindFormat(std::string_view name);

}  // namespace deltafin::text::grammar
