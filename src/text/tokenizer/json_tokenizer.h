#pragma once

#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "base/token.h"
#include "text/tokenizer/pair_merger.h"
#include "text/tokenizer/token_table.h"

namespace deltafin::text {

// Qwen's tokenizer, from a tokenizer.json: NFC, pre-tokenization, then byte-pair merges. It never
// changes once parsed, so any number of threads may share it.
class JsonTokenizer {
 public:
  // Throws kCorrupt, or kUnsupported for another pipeline than Qwen's, naming `name`.
  static JsonTokenizer Parse(std::string_view json, const std::string& name);

  // `text` must be valid UTF-8, and of bounded length (see ToNfc). The tokens spell its NFC form,
  // and the spelling of an added token is plain text. Hugging Face's tokenizers has older Unicode
  // tables, so it gives other ids where a recently added mark is out of order.
  std::vector<TokenId> Encode(std::string_view text) const;

  // A token's bytes, which need not be whole characters. Empty for an added token or an unknown id.
  std::string_view TokenBytes(TokenId id) const;

 private:
  JsonTokenizer(TokenTable tokens, MergeList merges)
      : tokens_(std::move(tokens)), merges_(std::move(merges)) {}

  TokenTable tokens_;  // Has every single byte, and none of the added tokens.
  MergeList merges_;
};

}  // namespace deltafin::text
