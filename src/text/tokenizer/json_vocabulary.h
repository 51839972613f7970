#pragma once

#include <string>
#include <string_view>

#include "text/tokenizer/merge_list.h"
#include "text/tokenizer/token_table.h"

namespace deltafin::text {

struct JsonVocabulary {
  TokenTable tokens;  // Has every single byte, and none of the added tokens.
  MergeList merges;
};

// Reads a tokenizer.json. Throws kCorrupt, or kUnsupported for another pipeline than Qwen's.
JsonVocabulary ParseJsonVocabulary(std::string_view json, const std::string& name);

}  // namespace deltafin::text
