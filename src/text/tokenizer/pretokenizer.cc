#include "text/tokenizer/pretokenizer.h"

#include <algorithm>
#include <array>

#include "text/tokenizer/unicode.h"
#include "text/utf8.h"

// Kimi's pattern is these alternatives, of which the first to match wins. HEAD stands for
// [\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}] and TAIL for [\p{Ll}\p{Lm}\p{Lo}\p{M}], both without Han.
//
//   \p{Han}+
//   [^\r\n\p{L}\p{N}]? HEAD* TAIL+ (?i:'s|'t|'re|'ve|'m|'ll|'d)?
//   [^\r\n\p{L}\p{N}]? HEAD+ TAIL* (?i:'s|'t|'re|'ve|'m|'ll|'d)?
//   \p{N}{1,3}
//   [ ]?[^\s\p{L}\p{N}]+[\r\n]*
//   \s*[\r\n]+
//   \s+(?!\S)
//   \s+
//
// Each Match function returns the offset at which its match ends, or 0 if there is none.

namespace deltafin::text {
namespace {

using Class = CharacterClass;

constexpr uint8_t kLetter = Class::kUpper | Class::kLower | Class::kCaseless;

struct Character {
  uint8_t classes = 0;
  size_t size = 0;  // 0 at the end of the text, where no test below holds.
};

Character At(std::string_view text, size_t at) {
  if (at == text.size()) return {};
  const Utf8Character character = FirstCharacter(text.substr(at));
  return {ClassesOf(character.code), character.size};
}

bool IsHan(Character c) { return (c.classes & Class::kHan) != 0; }
bool IsLetter(Character c) { return (c.classes & kLetter) != 0; }
bool IsNumber(Character c) { return (c.classes & Class::kNumber) != 0; }
bool IsSpace(Character c) { return (c.classes & Class::kSpace) != 0; }
bool IsLetterOrNumber(Character c) { return (c.classes & (kLetter | Class::kNumber)) != 0; }
bool IsSymbol(Character c) { return c.size > 0 && !IsSpace(c) && !IsLetterOrNumber(c); }
bool IsHead(Character c) {
  return (c.classes & (Class::kUpper | Class::kCaseless | Class::kMark)) != 0 && !IsHan(c);
}
bool IsTail(Character c) {
  return (c.classes & (Class::kLower | Class::kCaseless | Class::kMark)) != 0 && !IsHan(c);
}

size_t SkipWhile(bool (*test)(Character), std::string_view text, size_t at) {
  for (Character c = At(text, at); test(c); c = At(text, at)) at += c.size;
  return at;
}

size_t SkipContraction(std::string_view text, size_t at) {
  if (at == text.size() || text[at] != '\'') return at;
  // The long s, U+017F, is the one letter beyond ASCII that folds to any of these.
  constexpr std::array<std::string_view, 8> kEndings = {"s", "t",  "re", "ve",
                                                        "m", "ll", "d",  "\xC5\xBF"};
  const auto lower = [](char c) { return c >= 'A' && c <= 'Z' ? static_cast<char>(c + 32) : c; };
  for (const std::string_view ending : kEndings) {
    if (std::ranges::equal(text.substr(at + 1, ending.size()), ending, {}, lower)) {
      return at + 1 + ending.size();
    }
  }
  return at;
}

// HEAD* TAIL+
size_t MatchWordWithTail(std::string_view text, size_t at) {
  size_t end_of_last_tail = 0;  // Where backtracking ends up if no tail follows the head.
  Character c = At(text, at);
  for (; IsHead(c); c = At(text, at)) {
    at += c.size;
    if (IsTail(c)) end_of_last_tail = at;
  }
  return IsTail(c) ? SkipWhile(IsTail, text, at) : end_of_last_tail;
}

// HEAD+ TAIL*, whose tail is empty wherever the alternative before it has failed.
size_t MatchCapitals(std::string_view text, size_t at) {
  return IsHead(At(text, at)) ? SkipWhile(IsHead, text, at) : 0;
}

bool MayLeadWord(std::string_view text, Character first) {
  return text[0] != '\r' && text[0] != '\n' && !IsLetterOrNumber(first);
}

size_t MatchWord(std::string_view text, Character first) {
  const bool may_lead = MayLeadWord(text, first);
  for (const auto match : {MatchWordWithTail, MatchCapitals}) {
    size_t end = may_lead ? match(text, first.size) : 0;
    if (end == 0) end = match(text, 0);
    if (end != 0) return SkipContraction(text, end);
  }
  return 0;
}

size_t MatchLetters(std::string_view text, Character first) {
  const size_t start = MayLeadWord(text, first) ? first.size : 0;
  const size_t end = SkipWhile(IsLetter, text, start);
  return end == start ? 0 : end;
}

size_t MatchDigits(std::string_view text) {
  size_t end = 0;
  for (int count = 0; count < 3 && IsNumber(At(text, end)); ++count) end += At(text, end).size;
  return end;
}

size_t MatchSymbols(std::string_view text) {
  const size_t start = text[0] == ' ' ? 1 : 0;
  const size_t end = SkipWhile(IsSymbol, text, start);
  return end == start ? 0 : std::min(text.find_first_not_of("\r\n", end), text.size());
}

size_t MatchSpaces(std::string_view text) {
  size_t end = 0;
  size_t last = 0;
  for (Character c = At(text, 0); IsSpace(c); c = At(text, end)) {
    last = end;
    end += c.size;
  }
  const size_t line_break = text.substr(0, end).find_last_of("\r\n");
  if (line_break != std::string_view::npos) return line_break + 1;
  return end == text.size() || last == 0 ? end : last;  // The last space leads the next piece.
}

// Python's str.isspace(), which Moonshot's code uses for this cut alone.
bool IsBlank(char32_t code) {
  return (ClassesOf(code) & Class::kSpace) != 0 || (code >= 0x1C && code <= 0x1F);
}

}  // namespace

std::vector<std::string_view> SplitIntoParts(std::string_view text) {
  constexpr size_t kChunkCharacters = 400'000;
  constexpr size_t kRunCharacters = 25'000;
  std::vector<std::string_view> parts;
  size_t start = 0;
  size_t in_chunk = 0;
  size_t in_run = 0;
  bool run_is_blank = false;
  for (size_t at = 0; at < text.size(); ++in_chunk, ++in_run) {
    const Utf8Character character = FirstCharacter(text.substr(at));
    if (IsBlank(character.code) != run_is_blank) {
      run_is_blank = !run_is_blank;
      in_run = 0;
    }
    if (in_chunk == kChunkCharacters || in_run == kRunCharacters) {
      parts.push_back(text.substr(start, at - start));
      start = at;
      in_chunk %= kChunkCharacters;
      in_run = 0;
    }
    at += character.size;
  }
  if (start < text.size()) parts.push_back(text.substr(start));
  return parts;
}

size_t FirstPieceSize(std::string_view text) {
  const Character first = At(text, 0);
  if (IsHan(first)) return SkipWhile(IsHan, text, 0);
  if (const size_t end = MatchWord(text, first)) return end;
  if (const size_t end = MatchDigits(text)) return end;
  if (const size_t end = MatchSymbols(text)) return end;
  return MatchSpaces(text);
}

size_t FirstQwenPieceSize(std::string_view text) {
  const Character first = At(text, 0);
  if (const size_t end = SkipContraction(text, 0)) return end;
  if (const size_t end = MatchLetters(text, first)) return end;
  if (IsNumber(first)) return first.size;
  if (const size_t end = MatchSymbols(text)) return end;
  return MatchSpaces(text);
}

}  // namespace deltafin::text
