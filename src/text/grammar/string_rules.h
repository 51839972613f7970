#pragma once

#include <cstdint>
#include <optional>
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

  // The state after one of `codes` follows a text of `length`, or nothing if that is a dead end.
  std::optional<uint32_t> Follow(uint32_t state, size_t length, CodeRange codes) const;
  bool CanEnd(uint32_t state, size_t length) const;
  // Returns length + 1, but stops counting where lengths act alike, so that states repeat.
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
  const std::vector<bool>* barred = nullptr;  // By word: whether it is ruled out. May be null.
  bool other_words = false;                   // Whether any text outside `words` will do too.
};

// Reads the inside of a string. Every call must be given the same choices.
class StringScanner {
 public:
  StringScanner() = default;
  explicit StringScanner(const StringChoices& choices)
      : end_word_(choices.words ? choices.words->size() : 0) {}

  // Returns false if no allowed string continues with `byte`. The scanner is then unusable.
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
  uint32_t state_ = 0;       // The state of the rule's automaton.
  uint32_t first_word_ = 0;  // The range of words that begin with what has been read.
  uint32_t end_word_ = 0;
};

}  // namespace deltafin::text::grammar
