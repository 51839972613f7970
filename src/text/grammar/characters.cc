#include "text/grammar/characters.h"

#include <algorithm>
#include <bit>

#include "text/utf8.h"

namespace deltafin::text::grammar {
namespace {

using Outcome = CharacterReader::Outcome;

constexpr size_t kUnitEscapeSize = 6;  // A backslash, `u` and four digits.

Outcome Finished(char32_t code) { return {true, {CodeRange{code, code}, CodeRange{}}}; }

CodeRange WithoutSurrogateTail(CodeRange range) {
  if (IsSurrogate(range.last)) range.last = 0xD7FF;
  return range;
}

Outcome ReadUtf8(std::string_view bytes) {
  constexpr std::array<CodeRange, 3> kBySize = {
      {{0x80, 0x7FF}, {0x800, 0xFFFF}, {0x10000, kLastCode}}};
  const uint8_t lead = bytes[0];
  if (lead < 0x80) return Finished(lead);
  const size_t size = std::countl_one(lead);
  if (size < 2 || size > 4) return {};
  char32_t code = lead & (0x7F >> size);
  for (const char byte : bytes.substr(1)) {
    if ((byte & 0xC0) != 0x80) return {};
    code = code << 6 | (byte & 0x3F);
  }
  const size_t missing_bits = 6 * (size - bytes.size());
  const CodeRange range = WithoutSurrogateTail(
      Overlap({code << missing_bits, ((code + 1) << missing_bits) - 1}, kBySize[size - 2]));
  return {missing_bits == 0 && !range.empty(), {range, CodeRange{}}};
}

// The UTF-16 units whose escape begins with `bytes`.
CodeRange EscapedUnits(std::string_view bytes) {
  if (!std::string_view("\\u").starts_with(bytes.substr(0, 2))) return {};
  CodeRange units = {0, 0};
  for (size_t i = 2; i < kUnitEscapeSize; ++i) {
    const bool given = i < bytes.size();
    const int digit = given ? HexValue(static_cast<uint8_t>(bytes[i])) : 0;
    if (digit < 0) return {};
    units = {units.first * 16 + digit, units.last * 16 + (given ? digit : 15)};
  }
  return units;
}

Outcome ReadEscape(std::string_view bytes) {
  constexpr std::string_view kLetters = "\"\\/bfnrt";
  constexpr std::string_view kMeanings = "\"\\/\b\f\n\r\t";
  if (bytes.size() == 2 && kLetters.find(bytes[1]) != std::string_view::npos) {
    return Finished(kMeanings[kLetters.find(bytes[1])]);
  }
  const CodeRange units = EscapedUnits(bytes);
  const CodeRange single = WithoutSurrogateTail(units);
  if (bytes.size() == kUnitEscapeSize && !single.empty()) return Finished(single.first);

  const CodeRange high = Overlap(units, {0xD800, 0xDBFF});
  const CodeRange low = Overlap(EscapedUnits(bytes.substr(std::min(bytes.size(), kUnitEscapeSize))),
                                {0xDC00, 0xDFFF});
  if (high.empty() || low.empty()) return {false, {single, CodeRange{}}};
  const CodeRange pair = {JoinSurrogates(high.first, low.first).value_or(0),
                          JoinSurrogates(high.last, low.last).value_or(0)};
  return {bytes.size() == 2 * kUnitEscapeSize, {pair, single}};
}

}  // namespace

CodeRange Overlap(CodeRange a, CodeRange b) {
  return {std::max(a.first, b.first), std::min(a.last, b.last)};
}

std::u32string ToCodePoints(std::string_view text) {
  std::u32string codes;
  while (!text.empty()) {
    const Utf8Character character = FirstCharacter(text);
    codes += character.code;
    text.remove_prefix(character.size);
  }
  return codes;
}

int HexValue(char32_t digit) {
  if (digit >= '0' && digit <= '9') return digit - '0';
  const char32_t lower = digit | 0x20;
  return lower >= 'a' && lower <= 'f' ? static_cast<int>(lower - 'a') + 10 : -1;
}

Outcome CharacterReader::Push(char byte, bool quoted) {
  if (quoted && size_ == 0 && static_cast<uint8_t>(byte) < 0x20) return {};
  bytes_[size_++] = byte;
  const Outcome outcome = quoted && bytes_[0] == '\\' ? ReadEscape(held()) : ReadUtf8(held());
  if (outcome.finished) *this = {};
  return outcome;
}

}  // namespace deltafin::text::grammar
