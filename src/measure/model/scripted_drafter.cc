#include "measure/model/scripted_drafter.h"

#include <algorithm>
#include <chrono>
#include <cmath>
#include <thread>

#include "base/random.h"

namespace deltafin::measure {
namespace {

constexpr double kLoadingBytesPerS = 2e9;
constexpr double kStatedChance = 0.8;

// Exactly that share is right, in random order: independent draws could double a rare miss.
std::vector<bool> DrawOutcomes(size_t count, double acceptance, uint64_t seed) {
  std::vector<bool> is_right;
  RandomStream random(seed, 0);
  for (size_t left = count, hits = std::lround(acceptance * count); left > 0; --left) {
    is_right.push_back(random.NextBits() % left < hits);
    if (is_right.back()) --hits;
  }
  return is_right;
}

}  // namespace

ScriptedDrafter::ScriptedDrafter(DraftScript script, MemoryPool& pool)
    : script_(std::move(script)), pool_(pool) {
  for (const double acceptance : script_.acceptance)
    is_right_.push_back(DrawOutcomes(script_.reply.size(), acceptance, is_right_.size()));
}

MemoryNeed ScriptedDrafter::NeedToPropose(const draft::DraftText& /*text*/) const {
  return {weights_ ? 0 : script_.bytes};
}

draft::Proposal ScriptedDrafter::Propose(const draft::DraftText& text) {
  if (!weights_ && script_.bytes > 0) {
    weights_ = pool_.Reserve(script_.bytes, "a drafter");
    std::this_thread::sleep_for(std::chrono::duration<double>(script_.bytes / kLoadingBytesPerS));
  }
  const bool is_by_depth = script_.acceptance.size() > 1;
  const size_t most = is_by_depth ? std::min(text.most, script_.acceptance.size()) : text.most;
  first_wrong_position_ = SIZE_MAX;
  draft::Proposal proposal;
  for (size_t depth = 0; depth < most; ++depth) {
    const size_t position = text.tokens.size() + depth;
    const bool is_right = is_right_[is_by_depth ? depth : 0].at(position - script_.prompt_tokens);
    if (!is_right) first_wrong_position_ = std::min(first_wrong_position_, position);
    const size_t truth = script_.reply.at(position - script_.prompt_tokens);
    proposal.push_back(
        {static_cast<TokenId>(is_right ? truth : (truth + 1) % script_.vocab), kStatedChance});
  }
  return proposal;
}

}  // namespace deltafin::measure
