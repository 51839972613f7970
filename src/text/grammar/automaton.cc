#include "text/grammar/automaton.h"

#include <algorithm>
#include <map>
#include <set>
#include <utility>

#include "text/grammar/pattern.h"
#include "text/utf8.h"

namespace deltafin::text::grammar {
namespace {

using Kind = Pattern::Kind;
using Positions = std::vector<uint32_t>;

[[noreturn]] void TooManyStates() {
  Fail(ErrorKind::kUnsupported,
       "it needs more than {} states; use smaller counts, or `maxLength` instead",
       kMaxPatternStates);
}

// Numbers the states of an automaton as they are discovered.
template <typename Key>
class StateNumbers {
 public:
  uint32_t Number(Key key) {
    const auto [entry, is_new] = numbers_.try_emplace(std::move(key), keys_.size());
    if (is_new) keys_.push_back(&entry->first);
    if (keys_.size() > kMaxPatternStates) TooManyStates();
    return entry->second;
  }
  const Key& key(size_t number) const { return *keys_[number]; }
  size_t size() const { return keys_.size(); }

 private:
  std::map<Key, uint32_t> numbers_;
  std::vector<const Key*> keys_;
};

// Thompson's construction, then the subset construction. The pattern must outlive it.
class PatternCompiler {
 public:
  PatternCompiler(const Pattern& pattern, WorkBudget& budget) : budget_(budget) {
    Add({.next = {kMatched}, .test = &any_character_});
    // A match may begin anywhere.
    start_ = Add({});
    const Positions ways = {Build(pattern, kMatched), Build(any_character_, start_)};
    nodes_[start_].next = ways;
    visited_.resize(nodes_.size());
  }

  Automaton Determinize() {
    Automaton automaton;
    StateNumbers<std::pair<Positions, bool>> numbers;  // The bool: is the text still empty?
    numbers.Number({Closure({start_}, true, false), true});
    for (size_t i = 0; i < numbers.size(); ++i) {
      const auto& [positions, at_start] = numbers.key(i);
      Automaton::State state{.accepts = Closure(positions, at_start, true) == Positions{kMatched}};
      const std::vector<char32_t> cuts = Cuts(positions);
      std::map<Positions, uint32_t> targets;
      for (size_t cut = 0; cut + 1 < cuts.size(); ++cut) {
        if (IsSurrogate(cuts[cut])) continue;
        const auto [entry, is_new] = targets.try_emplace(Follow(positions, cuts[cut]));
        if (is_new) entry->second = numbers.Number({Closure(entry->first, false, false), false});
        const Automaton::Edge edge = {{cuts[cut], cuts[cut + 1] - 1}, entry->second};
        if (!numbers.key(edge.target).first.empty()) Append(edge, state.edges);
      }
      automaton.states.push_back(std::move(state));
    }
    return automaton;
  }

 private:
  struct Node {
    Positions next;
    const Pattern* test = nullptr;  // A character or an anchor. Null for an epsilon move.
  };

  static constexpr uint32_t kMatched = 0;

  static void Append(Automaton::Edge edge, std::vector<Automaton::Edge>& edges) {
    const bool extends = !edges.empty() && edges.back().target == edge.target &&
                         edges.back().codes.last + 1 == edge.codes.first;
    if (extends) {
      edges.back().codes.last = edge.codes.last;
    } else {
      edges.push_back(edge);
    }
  }

  uint32_t Add(Node node) {
    if (nodes_.size() == 8 * kMaxPatternStates) TooManyStates();
    nodes_.push_back(std::move(node));
    return nodes_.size() - 1;
  }

  // Returns the node from which `pattern` leads to `next`.
  uint32_t Build(const Pattern& pattern, uint32_t next) {
    budget_.Spend(8);
    if (pattern.kind == Kind::kRepeat) return BuildRepeat(pattern, next);
    if (pattern.kind == Kind::kSequence) {
      for (size_t i = pattern.parts.size(); i > 0; --i) next = Build(pattern.parts[i - 1], next);
      return next;
    }
    if (pattern.kind != Kind::kChoice) return Add({.next = {next}, .test = &pattern});
    Node fork;
    for (const Pattern& part : pattern.parts) fork.next.push_back(Build(part, next));
    return Add(std::move(fork));
  }

  uint32_t BuildRepeat(const Pattern& repeat, uint32_t next) {
    const Pattern& body = repeat.parts[0];
    uint32_t entry = next;
    if (repeat.most == kUnbounded) {
      entry = Add({});
      const uint32_t again = Build(body, entry);
      nodes_[entry].next = {again, next};
    } else {
      for (size_t i = repeat.least; i < repeat.most; ++i) {
        entry = Add({.next = {Build(body, entry), next}});
      }
    }
    for (size_t i = 0; i < repeat.least; ++i) entry = Build(body, entry);
    return entry;
  }

  // The epsilon closure: the reachable nodes that wait for a character or for the end of the text.
  Positions Closure(Positions pending, bool at_start, bool at_end) {
    ++visit_;
    Positions waiting;
    while (!pending.empty()) {
      budget_.Spend(2);
      const uint32_t position = pending.back();
      pending.pop_back();
      if (position == kMatched) return {kMatched};  // Whatever follows, the text has its match.
      if (std::exchange(visited_[position], visit_) == visit_) continue;
      const auto& [next, test] = nodes_[position];
      if (!test || (test->kind == Kind::kStart && at_start) ||
          (test->kind == Kind::kEnd && at_end)) {
        pending.insert(pending.end(), next.begin(), next.end());
      } else if (test->kind != Kind::kStart) {
        waiting.push_back(position);
      }
    }
    std::ranges::sort(waiting);
    return waiting;
  }

  // Between two neighbouring cuts, all characters lead the same way.
  std::vector<char32_t> Cuts(const Positions& positions) {
    std::set<char32_t> cuts = {0, 0xD800, 0xE000, kLastCode + 1};
    for (const uint32_t position : positions) {
      for (const CodeRange range : nodes_[position].test->ranges) {
        budget_.Spend(2);
        cuts.insert({range.first, range.last + 1});
      }
    }
    return {cuts.begin(), cuts.end()};
  }

  Positions Follow(const Positions& positions, char32_t code) {
    budget_.Spend(positions.size() + sizeof(Automaton::Edge));
    Positions reached;
    for (const uint32_t position : positions) {
      const auto& [next, test] = nodes_[position];
      const auto range = std::ranges::lower_bound(test->ranges, code, {}, &CodeRange::last);
      if (range != test->ranges.end() && range->first <= code) reached.push_back(next[0]);
    }
    return reached;
  }

  WorkBudget& budget_;
  const Pattern any_character_ = {.kind = Kind::kCharacter, .ranges = {{0, kLastCode}}};
  std::vector<Node> nodes_;
  uint32_t start_ = 0;
  std::vector<uint32_t> visited_;  // By node: the latest closure that met it.
  uint32_t visit_ = 0;
};

}  // namespace

Automaton AnyText() {
  Automaton::State state = {{{{0, 0xD7FF}, 0}, {{0xE000, kLastCode}, 0}}, true};
  return {{std::move(state)}};
}

Automaton CompilePattern(std::string_view pattern, WorkBudget& budget) {
  budget.Spend(8 * pattern.size());
  const Pattern tree = ParsePattern(pattern);
  return PatternCompiler(tree, budget).Determinize();
}

Automaton Intersect(const Automaton& a, const Automaton& b, WorkBudget& budget) {
  Automaton both;
  StateNumbers<std::pair<uint32_t, uint32_t>> numbers;
  numbers.Number({0, 0});
  for (size_t i = 0; i < numbers.size(); ++i) {
    const Automaton::State& left = a.states[numbers.key(i).first];
    const Automaton::State& right = b.states[numbers.key(i).second];
    budget.Spend(sizeof(Automaton::State) + 4 * (left.edges.size() + right.edges.size()));
    Automaton::State state{.accepts = left.accepts && right.accepts};
    auto x = left.edges.begin();
    auto y = right.edges.begin();
    while (x != left.edges.end() && y != right.edges.end()) {
      const CodeRange codes = Overlap(x->codes, y->codes);
      if (!codes.empty()) state.edges.push_back({codes, numbers.Number({x->target, y->target})});
      ++(x->codes.last < y->codes.last ? x : y);
    }
    both.states.push_back(std::move(state));
  }
  return both;
}

}  // namespace deltafin::text::grammar
