#pragma once

#include "support/files.h"
#include "text/tokenizer.h"

namespace deltafin {

inline const Tokenizer& MiniTokenizer() {
  static const Tokenizer tokenizer = Tokenizer::Load(MiniPath(""));
  return tokenizer;
}

// Only after SKIP_WITHOUT_RELEASED_FILES.
inline const Tokenizer& ReleasedTokenizer() {
  static const Tokenizer tokenizer = Tokenizer::Load(ReleasedPath(""));
  return tokenizer;
}

}  // namespace deltafin
