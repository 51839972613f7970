#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "text/grammar/automaton.h"
#include "text/grammar/characters.h"

namespace deltafin::text::grammar {

// The texts that an automaton accepts and whose length, in code points, is within bounds.
class TextRule {
 public:
  // `max_length` may be kUnbounded.
  TextRule(Automaton automaton, size_t min_length, size_t max_length, WorkBudget& budget);

  bool satisfiable() const { return CanFinish(0, 0); }
  bool Accepts(std::u32string_view text) const;

  // The state after a text of `length` and then one of `codes`, if a fitting text can begin so.
  std::optional<uint32_t> Follow(uint32_t state, size_t length, CodeRange codes) const;
  bool CanEnd(uint32_t state, size_t length) const;
  // Stops counting where lengths no longer differ in effect, so that states repeat.
  size_t NextLength(size_t length) const;

 private:
  bool CanFinish(uint32_t state, size_t length) const;

  Automaton automaton_;
  size_t min_length_;
  size_t max_length_;
  std::vector<size_t> distances_;  // By state: the fewest characters to acceptance.
  std::vector<bool> finishable_;   // [length below min_length_][state]
};

using Words = std::vector<std::u32string>;  // Sorted and distinct.

// What a string may be: a text of `rule`, or else one of `words`. Without a rule it has only one
// spelling, that of EscapeJson().
struct StringChoices {
  const TextRule* rule = nullptr;
  const Words* words = nullptr;
  const std::vector<bool>* barred = nullptr;  // By word, if any are.
  bool other_words = false;                   // Whether any text outside `words` will do too.
};

// Reads the inside of a string. Every call must be given the same choices.
class StringScanner {
 public:
  StringScanner() = default;
  explicit StringScanner(const StringChoices& choices)
      : end_word_(choices.words ? choices.words->size() : 0) {}

  // False if no fitting string goes on like this. The scanner is then of no more use.
  bool Push(char byte, bool quoted, const StringChoices& choices);
  bool CanEnd(const StringChoices& choices) const;
  // The index of the word that has been read, if any.
  std::optional<size_t> Word(const Words& words) const;

  bool between_characters() const { return character_.between_characters(); }
  size_t Hash() const;
  bool operator==(const StringScanner&) const = default;

 private:
  // Whether `byte` begins or continues an escape that no fitting word is spelled with.
  bool IsNeedlessEscape(char byte, const StringChoices& choices) const;
  // Moves past one of `codes`.
  bool Advance(CodeRange codes, const StringChoices& choices);

  CharacterReader character_;
  uint32_t length_ = 0;
  uint32_t state_ = 0;       // In the rule.
  uint32_t first_word_ = 0;  // The words that begin with what has been read.
  uint32_t end_word_ = 0;
};

}  // namespace deltafin::text::grammar
