#pragma once

#include <array>
#include <cstdint>
#include <string_view>

namespace deltafin::text::grammar {

inline constexpr char32_t kLastCode = 0x10FFFF;

// An inclusive range of code points, empty by default.
struct CodeRange {
  char32_t first = 1;
  char32_t last = 0;

  bool empty() const { return first > last; }
};

CodeRange Overlap(CodeRange a, CodeRange b);

std::u32string ToCodePoints(std::string_view text);

// The value of a hexadecimal digit, or -1 for any other character.
int HexValue(char32_t digit);

// Reads a character byte by byte. It tells what an unfinished one may become, so that a token that
// ends in mid-character is allowed only if some ending suits the string.
class CharacterReader {
 public:
  struct Outcome {
    bool finished = false;                // If so, the character is candidates[0].first.
    std::array<CodeRange, 2> candidates;  // Both empty if the bytes are invalid.
  };

  // `quoted` is for the inside of a JSON string, with its escapes. Else the text is plain UTF-8.
  Outcome Push(char byte, bool quoted);

  bool between_characters() const { return size_ == 0; }
  std::string_view held() const { return {bytes_.data(), size_}; }
  bool operator==(const CharacterReader&) const = default;

 private:
  std::array<char, 12> bytes_{};  // Room for an escaped surrogate pair.
  uint8_t size_ = 0;
};

}  // namespace deltafin::text::grammar
