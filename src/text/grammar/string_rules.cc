#include "text/grammar/string_rules.h"

#include <algorithm>
#include <functional>
#include <utility>

#include "text/grammar/pattern.h"
#include "text/json/json_value.h"

namespace deltafin::text::grammar {
namespace {

std::vector<size_t> DistancesToAcceptance(const Automaton& automaton) {
  const size_t count = automaton.states.size();
  std::vector<std::vector<uint32_t>> sources(count);
  std::vector<size_t> distances(count, kUnbounded);
  std::vector<uint32_t> queue;
  for (uint32_t state = 0; state < count; ++state) {
    for (const auto& edge : automaton.states[state].edges) sources[edge.target].push_back(state);
    if (!automaton.states[state].accepts) continue;
    distances[state] = 0;
    queue.push_back(state);
  }
  for (size_t done = 0; done < queue.size(); ++done) {
    for (const uint32_t source : sources[queue[done]]) {
      if (distances[source] != kUnbounded) continue;
      distances[source] = distances[queue[done]] + 1;
      queue.push_back(source);
    }
  }
  return distances;
}

struct Escape {
  char32_t code;
  std::string spelling;
};

// The escapes of the characters that cannot stand for themselves in a JSON string.
std::vector<Escape> NeededEscapes() {
  std::vector<Escape> escapes;
  for (char32_t code = 0; code < 0x80; ++code) {
    std::string spelling = EscapeJson(std::string(1, static_cast<char>(code)));
    if (spelling.size() > 1) escapes.push_back({code, std::move(spelling)});
  }
  return escapes;
}

}  // namespace

TextRule::TextRule(Automaton automaton, size_t min_length, size_t max_length, WorkBudget& budget)
    : automaton_(std::move(automaton)),
      min_length_(min_length),
      max_length_(max_length),
      distances_(DistancesToAcceptance(automaton_)) {
  const size_t count = automaton_.states.size();
  for (const auto& state : automaton_.states) budget.Spend(min_length * (1 + state.edges.size()));
  finishable_.resize(min_length * count);
  for (size_t length = min_length; length > 0; --length) {
    for (uint32_t state = 0; state < count; ++state) {
      finishable_[(length - 1) * count + state] =
          Follow(state, length - 1, {0, kLastCode}).has_value();
    }
  }
}

bool TextRule::Accepts(std::u32string_view text) const {
  uint32_t state = 0;
  for (size_t i = 0; i < text.size(); ++i) {
    const std::optional<uint32_t> next = Follow(state, i, {text[i], text[i]});
    if (!next) return false;
    state = *next;
  }
  return CanEnd(state, text.size());
}

std::optional<uint32_t> TextRule::Follow(uint32_t state, size_t length, CodeRange codes) const {
  const std::vector<Automaton::Edge>& edges = automaton_.states[state].edges;
  auto edge = std::ranges::partition_point(
      edges, [&](const Automaton::Edge& each) { return each.codes.last < codes.first; });
  for (; edge != edges.end() && edge->codes.first <= codes.last; ++edge) {
    if (CanFinish(edge->target, length + 1)) return edge->target;
  }
  return std::nullopt;
}

bool TextRule::CanEnd(uint32_t state, size_t length) const {
  return automaton_.states[state].accepts && length >= min_length_;
}

size_t TextRule::NextLength(size_t length) const {
  return max_length_ == kUnbounded ? std::min(length + 1, min_length_) : length + 1;
}

bool TextRule::CanFinish(uint32_t state, size_t length) const {
  if (length < min_length_) return finishable_[length * automaton_.states.size() + state];
  return distances_[state] != kUnbounded && length + distances_[state] <= max_length_;
}

bool StringScanner::Push(char byte, bool quoted, const StringChoices& choices) {
  if (quoted && !choices.rule && IsNeedlessEscape(byte, choices)) return false;
  const auto [finished, candidates] = character_.Push(byte, quoted);
  if (finished) return Advance(candidates[0], choices);
  return std::ranges::any_of(candidates, [&](CodeRange codes) {
    return !codes.empty() && StringScanner(*this).Advance(codes, choices);
  });
}

bool StringScanner::IsNeedlessEscape(char byte, const StringChoices& choices) const {
  static const std::vector<Escape> needed = NeededEscapes();
  if ((between_characters() ? byte : character_.held()[0]) != '\\') return false;
  const std::string begun = std::string(character_.held()) + byte;
  return std::ranges::none_of(needed, [&](const Escape& escape) {
    return escape.spelling.starts_with(begun) &&
           StringScanner(*this).Advance({escape.code, escape.code}, choices);
  });
}

bool StringScanner::Advance(CodeRange codes, const StringChoices& choices) {
  if (choices.rule) {
    const std::optional<uint32_t> next = choices.rule->Follow(state_, length_, codes);
    state_ = next.value_or(0);
    length_ = choices.rule->NextLength(length_);
    return next.has_value();
  }
  const auto words = choices.words->begin();
  const auto first_from = [&](char32_t code) -> uint32_t {
    const auto is_before = [&](const std::u32string& word) {
      return word.size() == length_ || word[length_] < code;
    };
    return std::partition_point(words + first_word_, words + end_word_, is_before) - words;
  };
  first_word_ = first_from(codes.first);
  end_word_ = first_from(codes.last + 1);
  ++length_;
  if (first_word_ == end_word_) first_word_ = end_word_ = length_ = 0;  // Makes states repeat.
  if (choices.other_words) return true;
  for (size_t word = first_word_; word < end_word_; ++word) {
    if (!choices.barred || !(*choices.barred)[word]) return true;
  }
  return false;
}

bool StringScanner::CanEnd(const StringChoices& choices) const {
  if (!between_characters()) return false;
  if (choices.rule) return choices.rule->CanEnd(state_, length_);
  const std::optional<size_t> word = Word(*choices.words);
  return word ? !choices.barred || !(*choices.barred)[*word] : choices.other_words;
}

std::optional<size_t> StringScanner::Word(const Words& words) const {
  if (first_word_ == end_word_ || words[first_word_].size() != length_) return std::nullopt;
  return first_word_;
}

size_t StringScanner::Hash() const {
  return std::hash<std::string_view>()(character_.held()) + length_ +
         (size_t{state_ + first_word_} << 16);
}

}  // namespace deltafin::text::grammar
