#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <string_view>

namespace deltafin::text {

inline constexpr char32_t kReplacementCharacter = 0xFFFD;

struct Utf8Character {
  enum class Status { kValid, kInvalid, kUnfinished };  // Unfinished: more bytes could complete it.

  Status status;
  char32_t code;  // U+FFFD unless the character is valid.
  size_t size;  // The bytes taken. If invalid, the longest run that could begin a character, or 1.
};

// Decodes the character at the start of `bytes`, which must not be empty. Unlike utf8proc, it tells
// an unfinished character from an invalid one, and how many bytes one U+FFFD replaces.
Utf8Character FirstCharacter(std::string_view bytes);

// The offset of the first byte that is not part of a valid character.
std::optional<size_t> FindInvalidUtf8(std::string_view bytes);

// The whole characters within the first `bytes` of `text`.
std::string Utf8Prefix(std::string_view text, size_t bytes);

void AppendUtf8(char32_t code, std::string& text);

// Returns Unicode's Normalization Form C of `text`, which must be valid UTF-8. The time is
// quadratic in a run of combining marks (0.1 s for 5,000), so bound the length of untrusted text.
std::string ToNfc(std::string_view text);

constexpr bool IsSurrogate(char32_t unit) { return unit >= 0xD800 && unit <= 0xDFFF; }

// The character that two UTF-16 units stand for, if they are a surrogate pair.
std::optional<char32_t> JoinSurrogates(char32_t high, char32_t low);

// Turns bytes that arrive in pieces into valid UTF-8, the same however they were cut. What is
// invalid becomes U+FFFD.
class Utf8Stream {
 public:
  // Returns the text that is complete, and holds back an unfinished character.
  std::string Push(std::string_view bytes);
  // Returns U+FFFD if a character is unfinished. The stream can then be used again.
  std::string Finish();

 private:
  std::string held_;
};

}  // namespace deltafin::text
