#pragma once

#include "support/files.h"
#include "text/tokenizer/tokenizer.h"

namespace deltafin::text {

inline const Tokenizer& MiniTokenizer() {
  static const Tokenizer tokenizer = Tokenizer::Load(MiniPath(""));
  return tokenizer;
}

// Only after SKIP_WITHOUT_RELEASED_FILES.
inline const Tokenizer& ReleasedTokenizer() {
  static const Tokenizer tokenizer = Tokenizer::Load(ReleasedPath(""));
  return tokenizer;
}

}  // namespace deltafin::text
