#pragma once

#include <cstddef>
#include <limits>
#include <string_view>
#include <vector>

#include "text/grammar/characters.h"

namespace deltafin::text::grammar {

inline constexpr size_t kUnbounded = std::numeric_limits<size_t>::max();

// The syntax tree of a regular expression over code points.
struct Pattern {
  enum class Kind { kSequence, kChoice, kRepeat, kCharacter, kStart, kEnd };

  Kind kind = Kind::kSequence;
  std::vector<Pattern> parts;     // A kRepeat has exactly one.
  std::vector<CodeRange> ranges;  // A kCharacter's code points, sorted and disjoint.
  size_t least = 0;               // A kRepeat's bounds. `most` may be kUnbounded.
  size_t most = 0;
};

// Reads ECMAScript's syntax. Throws kInvalidInput if it is malformed, and kUnsupported for
// lookarounds, back references, word boundaries and Unicode properties.
Pattern ParsePattern(std::string_view text);

}  // namespace deltafin::text::grammar
