#pragma once

#include <bitset>
#include <filesystem>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/token.h"
#include "text/tokenizer/tokenizer_files.h"
#include "text/utf8.h"

namespace deltafin::text {

// Kimi's byte-pair tokenizer. It never changes once loaded, so any number of threads may share it.
class Tokenizer {
 public:
  enum class Mode {
    kOrdinary,  // The spelling of a special token is plain text. Safe for untrusted text.
    kSpecial,   // The spelling of a special token becomes that token.
  };

  // Reads tiktoken.model and tokenizer_config.json. Throws kNotFound, kCorrupt or kIo.
  static Tokenizer Load(const std::filesystem::path& folder);

  // Encodes `text` without adding a BOS. Throws kInvalidInput unless it is valid UTF-8.
  std::vector<TokenId> Encode(std::string_view text, Mode mode) const;
  // Hands Encode()'s ids to `take`, for at most 400,000 characters at a time.
  void EncodeInParts(std::string_view text, Mode mode,
                     const std::function<void(std::span<const TokenId>)>& take) const;

  // Returns valid UTF-8: bytes that form no character become U+FFFD.
  std::string Decode(std::span<const TokenId> ids) const;

  // A token's bytes, which need not be whole characters. A special token gives its spelling. An id
  // that this tokenizer lacks gives U+FFFD, since a model's vocabulary may be the larger one.
  std::string_view TokenBytes(TokenId id) const;

  // The number of ids, special ones included.
  size_t size() const { return files_.ranks.size() + files_.specials.size(); }

  std::optional<TokenId> FindSpecial(std::string_view spelling) const;
  // Finds a marker of the chat format. Throws kUnsupported if this tokenizer lacks it.
  TokenId RequireSpecial(std::string_view spelling) const;

  // The `eos_token` of tokenizer_config.json.
  std::optional<TokenId> eos() const { return FindSpecial(files_.eos_spelling); }

 private:
  explicit Tokenizer(TokenizerFiles files);

  std::optional<TokenId> SpecialAtStart(std::string_view text) const;

  TokenizerFiles files_;
  std::bitset<256> special_first_bytes_;
  std::vector<size_t> special_sizes_;  // The special tokens' distinct sizes, the longest first.
};

// Decodes ids one at a time. What it returns adds up to Decode() of them all, and is always valid
// UTF-8. The tokenizer must outlive it.
class StreamDecoder {
 public:
  explicit StreamDecoder(const Tokenizer& tokenizer) : tokenizer_(&tokenizer) {}

  // Returns the text that is complete, and holds back an unfinished character.
  std::string Push(TokenId id) { return stream_.Push(tokenizer_->TokenBytes(id)); }
  // Returns U+FFFD if a character is unfinished. The decoder can then be used again.
  std::string Finish() { return stream_.Finish(); }

 private:
  const Tokenizer* tokenizer_;
  Utf8Stream stream_;
};

}  // namespace deltafin::text
