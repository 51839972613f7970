#pragma once

#include "support/files.h"
#include "text/tokenizer.h"

namespace deltafin {

inline const Tokenizer& MiniTokenizer() {
  static const Tokenizer kTokenizer = Tokenizer::Load(MiniPath(""));
  return kTokenizer;
}

// Only after SKIP_WITHOUT_RELEASED_FILES.
inline const Tokenizer& ReleasedTokenizer() {
  static const Tokenizer kTokenizer = Tokenizer::Load(ReleasedPath(""));
  return kTokenizer;
}

}  // namespace deltafin
