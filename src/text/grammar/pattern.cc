#include "text/grammar/pattern.h"

#include <algorithm>
#include <optional>
#include <utility>

#include "text/grammar/schema_limits.h"
#include "text/utf8.h"

namespace deltafin::text::grammar {
namespace {

using Kind = Pattern::Kind;
using Ranges = std::vector<CodeRange>;

constexpr size_t kMaxPatternBytes = 16384;

Ranges Complement(Ranges ranges) {
  std::ranges::sort(ranges, {}, &CodeRange::first);
  Ranges others;
  char32_t next = 0;
  for (const CodeRange range : ranges) {
    if (range.first > next) others.push_back({next, range.first - 1});
    next = std::max<char32_t>(next, range.last + 1);
  }
  if (next <= kLastCode) others.push_back({next, kLastCode});
  return others;
}

Ranges Only(char32_t code) { return {{code, code}}; }
bool IsSingle(const Ranges& set) { return set.size() == 1 && set[0].first == set[0].last; }
bool IsDigit(char32_t code) { return code >= '0' && code <= '9'; }
bool IsAsciiLetter(char32_t code) { return (code | 0x20) >= 'a' && (code | 0x20) <= 'z'; }
bool IsNameCharacter(char32_t code) {
  return IsAsciiLetter(code) || IsDigit(code) || code == '_' || code == '$' || code >= 0x80;
}
Pattern OneOf(Ranges ranges) { return {.kind = Kind::kCharacter, .ranges = std::move(ranges)}; }

Ranges Digits() { return {{'0', '9'}}; }
Ranges WordCharacters() { return {{'0', '9'}, {'A', 'Z'}, {'_', '_'}, {'a', 'z'}}; }
Ranges LineBreaks() { return {{'\n', '\n'}, {'\r', '\r'}, {0x2028, 0x2029}}; }
Ranges Spaces() {
  return {{'\t', '\r'},     {' ', ' '},       {0xA0, 0xA0},     {0x1680, 0x1680}, {0x2000, 0x200A},
          {0x2028, 0x2029}, {0x202F, 0x202F}, {0x205F, 0x205F}, {0x3000, 0x3000}, {0xFEFF, 0xFEFF}};
}

[[noreturn]] void Malformed(std::string_view fault) {
  Fail(ErrorKind::kInvalidInput, "it is no regular expression: {}", fault);
}

[[noreturn]] void Lacking(std::string_view feature) {
  Fail(ErrorKind::kUnsupported, "{} cannot be enforced; rewrite the pattern", feature);
}

class PatternParser {
 public:
  explicit PatternParser(std::u32string_view text) : rest_(text) {}

  Pattern ReadAll() {
    Pattern pattern = ReadChoice(0);
    if (!rest_.empty()) Malformed("a `)` closes no group");
    return pattern;
  }

 private:
  Pattern ReadChoice(int depth) {
    if (depth > kMaxNesting) Lacking(fmt::format("groups nested more than {} deep", kMaxNesting));
    Pattern choice{.kind = Kind::kChoice};
    do {
      Pattern& sequence = choice.parts.emplace_back();
      while (!rest_.empty() && rest_[0] != '|' && rest_[0] != ')') {
        sequence.parts.push_back(ReadTerm(depth));
      }
    } while (Take(U"|"));
    return choice;
  }

  Pattern ReadTerm(int depth) {
    if (Take(U"^")) return {.kind = Kind::kStart};
    if (Take(U"$")) return {.kind = Kind::kEnd};
    if (TakeQuantifier()) Malformed("a quantifier has nothing to repeat");
    Pattern atom = ReadAtom(depth);
    const auto counts = TakeQuantifier();
    if (!counts) return atom;
    if (counts->first > counts->second) Malformed("a quantifier's counts are out of order");
    Take(U"?");  // Laziness does not change which strings match.
    Pattern repeat{.kind = Kind::kRepeat, .least = counts->first, .most = counts->second};
    repeat.parts.push_back(std::move(atom));
    return repeat;
  }

  std::optional<std::pair<size_t, size_t>> TakeQuantifier() {
    if (Take(U"*")) return {{0, kUnbounded}};
    if (Take(U"+")) return {{1, kUnbounded}};
    if (Take(U"?")) return {{0, 1}};
    const std::u32string_view start = rest_;
    if (const std::optional<size_t> least = Take(U"{") ? TakeCount() : std::nullopt) {
      const size_t most = Take(U",") ? TakeCount().value_or(kUnbounded) : *least;
      if (Take(U"}")) return {{*least, most}};
    }
    rest_ = start;  // Any other brace stands for itself.
    return std::nullopt;
  }

  std::optional<size_t> TakeCount() {
    constexpr size_t kBeyondAnyLimit = 1'000'000'000;
    if (!IsDigit(Peek())) return std::nullopt;
    size_t count = 0;
    while (IsDigit(Peek())) count = std::min(count * 10 + (Next() - '0'), kBeyondAnyLimit);
    return count;
  }

  Pattern ReadAtom(int depth) {
    if (Take(U"(")) return ReadGroup(depth);
    if (Take(U"[")) return OneOf(ReadClass());
    if (Take(U".")) return OneOf(Complement(LineBreaks()));
    return OneOf(ReadCharacter());
  }

  Pattern ReadGroup(int depth) {
    if (Take(U"?=") || Take(U"?!") || Take(U"?<=") || Take(U"?<!")) Lacking("a lookaround");
    if (Take(U"?P=")) Lacking("a back reference");
    if (Take(U"?<") || Take(U"?P<")) {  // The second is Python's spelling.
      SkipGroupName();
    } else if (Take(U"?") && !Take(U":")) {
      Lacking("a group with flags");
    }
    Pattern group = ReadChoice(depth + 1);
    if (!Take(U")")) Malformed("a group is not closed");
    return group;
  }

  void SkipGroupName() {
    if (!IsNameCharacter(Peek()) || IsDigit(Peek())) Malformed("a group's name is no identifier");
    while (IsNameCharacter(Peek())) Next();
    if (!Take(U">")) Malformed("a group's name does not end with `>`");
  }

  Ranges ReadClass() {
    const bool negated = Take(U"^");
    const auto read_member = [&] { return Take(U"\\b") ? Only('\b') : ReadCharacter(); };
    Ranges members;
    while (!Take(U"]")) {
      Ranges from = read_member();
      if (!rest_.starts_with(U"-]") && Take(U"-")) {
        const Ranges to = read_member();
        if (IsSingle(from) && IsSingle(to)) {
          from[0].last = to[0].first;
          if (from[0].empty()) Malformed("a range is out of order");
        } else {  // The dash is a member, as in [\w-.].
          members.push_back({'-', '-'});
          members.insert(members.end(), to.begin(), to.end());
        }
      }
      members.insert(members.end(), from.begin(), from.end());
    }
    const Ranges others = Complement(std::move(members));
    return negated ? others : Complement(others);
  }

  Ranges ReadCharacter() {
    if (!Take(U"\\")) return Only(Next());
    if (Take(U"d")) return Digits();
    if (Take(U"D")) return Complement(Digits());
    if (Take(U"w")) return WordCharacters();
    if (Take(U"W")) return Complement(WordCharacters());
    if (Take(U"s")) return Spaces();
    if (Take(U"S")) return Complement(Spaces());
    if (Take(U"x")) return Only(ReadHex(2));
    if (Take(U"u")) return Only(ReadUnicodeEscape());
    const char32_t code = Next();
    if (const size_t index = std::u32string_view(U"tnvfr").find(code); index < 5) {
      return Only('\t' + index);
    }
    if (code == '0' && !IsDigit(Peek())) return Only(0);
    if (IsDigit(code) || IsAsciiLetter(code)) {
      Lacking(fmt::format("the escape `\\{}`", static_cast<char>(code)));
    }
    return Only(code);
  }

  char32_t ReadUnicodeEscape() {
    if (Take(U"{")) {
      char32_t code = ReadHex(1);
      while (!Take(U"}")) {
        code = code * 16 + ReadHex(1);
        if (code > kLastCode) Malformed("an escape is beyond Unicode");
      }
      return code;
    }
    const char32_t unit = ReadHex(4);
    const std::u32string_view after = rest_;
    if (IsSurrogate(unit) && Take(U"\\u")) {
      if (const std::optional<char32_t> code = JoinSurrogates(unit, ReadHex(4))) return *code;
    }
    rest_ = after;
    return unit;
  }

  char32_t ReadHex(int digits) {
    char32_t value = 0;
    for (int i = 0; i < digits; ++i) {
      const int digit = HexValue(Next());
      if (digit < 0) Malformed("an escape lacks a hexadecimal digit");
      value = value * 16 + digit;
    }
    return value;
  }

  char32_t Peek() const { return rest_.empty() ? 0 : rest_[0]; }

  char32_t Next() {
    if (rest_.empty()) Malformed("it ends too early");
    const char32_t code = rest_[0];
    rest_.remove_prefix(1);
    return code;
  }

  bool Take(std::u32string_view expected) {
    if (!rest_.starts_with(expected)) return false;
    rest_.remove_prefix(expected.size());
    return true;
  }

  std::u32string_view rest_;
};

}  // namespace

Pattern ParsePattern(std::string_view text) {
  if (text.size() > kMaxPatternBytes) Lacking(fmt::format("more than {} bytes", kMaxPatternBytes));
  const std::u32string codes = ToCodePoints(text);
  return PatternParser(codes).ReadAll();
}

}  // namespace deltafin::text::grammar
