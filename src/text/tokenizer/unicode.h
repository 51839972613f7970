#pragma once

#include <cstdint>

namespace deltafin::text {

// The properties that the tokenizer's pattern tests, as bits. Han overlaps the others.
struct CharacterClass {
  static constexpr uint8_t kUpper = 1;     // Lu and Lt
  static constexpr uint8_t kLower = 2;     // Ll
  static constexpr uint8_t kCaseless = 4;  // Lm and Lo
  static constexpr uint8_t kMark = 8;      // M
  static constexpr uint8_t kNumber = 16;   // N
  static constexpr uint8_t kSpace = 32;    // White_Space
  static constexpr uint8_t kHan = 64;      // Script=Han
};

// Returns the CharacterClass bits by Unicode 16.0, as in Moonshot's tokenizer. A system library of
// any other version would give some texts other ids, so the table is our own.
uint8_t ClassesOf(char32_t code);

}  // namespace deltafin::text
