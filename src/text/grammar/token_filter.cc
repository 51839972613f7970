#include "text/grammar/token_filter.h"

#include <array>
#include <limits>
#include <unordered_map>
#include <utility>

namespace deltafin::text::grammar {
namespace {

// An automaton over bytes, built as far as the vocabulary explores it. Tokens lead through few
// distinct matchers, so most bytes cost one look-up, and the vocabulary needs no index.
class StepCache {
 public:
  explicit StepCache(const ValueMatcher& start) : start_(start) { Reset(); }

  bool Survives(std::string_view bytes) {
    if (parses_ > kMaxParses) Reset();
    Id id = kStart;
    for (const char byte : bytes) {
      const uint8_t column = byte;
      if (steps_[id][column] == kUnknown) {
        const Id next = Intern(matchers_[id]->After(byte));
        steps_[id][column] = next;
      }
      id = steps_[id][column];
      if (id == kDead) return false;
    }
    return true;
  }

 private:
  using Id = uint16_t;

  struct Hasher {
    size_t operator()(const ValueMatcher& matcher) const { return matcher.Hash(); }
  };

  static constexpr Id kStart = 0;
  static constexpr Id kDead = 0xFFFE;
  static constexpr Id kUnknown = 0xFFFF;
  static constexpr size_t kMaxParses = 50'000;  // Bounds the memory, and keeps ids below kDead.

  void Reset() {
    ids_.clear();
    matchers_.clear();
    steps_.clear();
    parses_ = 0;
    Intern(start_);
  }

  Id Intern(ValueMatcher matcher) {
    if (!matcher.alive()) return kDead;
    const auto [entry, is_new] = ids_.try_emplace(std::move(matcher), matchers_.size());
    if (is_new) {
      DELTAFIN_ASSERT(matchers_.size() < kDead);
      matchers_.push_back(&entry->first);
      steps_.emplace_back().fill(kUnknown);
      parses_ += entry->first.ways();
    }
    return entry->second;
  }

  const ValueMatcher& start_;
  std::unordered_map<ValueMatcher, Id, Hasher> ids_;
  std::vector<const ValueMatcher*> matchers_;  // By id.
  std::vector<std::array<Id, 256>> steps_;     // By id and byte.
  size_t parses_ = 0;
};

}  // namespace

void MaskByMatcher(const Tokenizer& tokenizer, const ValueMatcher& matcher,
                   std::span<float> logits) {
  DELTAFIN_ASSERT(matcher.alive());
  // Inside a string one parse admits most tokens, which then need not be tried on the others.
  const ValueMatcher first_parse = matcher.FirstParse();
  StepCache first(first_parse);
  StepCache all(matcher);
  for (size_t id = 0; id < logits.size(); ++id) {
    const std::string_view bytes = tokenizer.TokenBytes(id);
    if (!first.Survives(bytes) && (matcher.ways() == 1 || !all.Survives(bytes))) {
      logits[id] = -std::numeric_limits<float>::infinity();
    }
  }
}

}  // namespace deltafin::text::grammar
