#pragma once

#include <filesystem>
#include <string>

#include "text/tokenizer/token_table.h"

namespace deltafin::text {

struct TokenizerFiles {
  TokenTable ranks;     // The ordinary tokens, which include all 256 single bytes.
  TokenTable specials;  // The special tokens, whose ids follow the last rank.
  std::string eos_spelling;
  std::filesystem::path config_path;
};

// Reads and checks tiktoken.model and tokenizer_config.json. Throws kNotFound, kCorrupt or kIo.
TokenizerFiles ReadTokenizerFiles(const std::filesystem::path& folder);

}  // namespace deltafin::text
