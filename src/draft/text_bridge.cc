#include "draft/text_bridge.h"

#include <algorithm>
#include <cmath>

#include "base/sizes.h"

namespace deltafin::draft {
namespace {

constexpr size_t kWindowTokens = 1024;
// No row is so cheap that less would pay for it.
constexpr double kLeastSurvival = 0.15;

Guess Likeliest(std::span<const float> logits) {
  const auto best = std::ranges::max_element(logits);
  double total = 0;
  for (const float logit : logits) total += std::exp(logit - *best);
  return {static_cast<TokenId>(best - logits.begin()), 1 / total};
}

}  // namespace

std::vector<TokenId> TextBridge::Translate(std::span<const TokenId> tokens) const {
  const size_t start =
      RoundDown(tokens.size() - std::min(tokens.size(), kWindowTokens), kWindowTokens);
  text::StreamDecoder decoder(*ours_);
  std::string text;
  for (const TokenId token : tokens.subspan(start)) text += decoder.Push(token);
  return decoder.Finish().empty() ? theirs_.Encode(text) : std::vector<TokenId>();
}

Proposal TextBridge::Continue(std::vector<TokenId> translated, size_t most,
                              const NextLogits& next) const {
  std::string bytes;
  std::vector<double> chances;  // For each byte: that of the token which it begins, or 1.
  std::vector<TokenId> ids;
  double survival = 1;
  // One more than is wanted shows that the last is whole.
  for (size_t step = 0; step < MostSteps(most) && ids.size() <= most && survival >= kLeastSurvival;
       ++step) {
    const Guess guess = Likeliest(next(translated));
    const std::string_view more = theirs_.TokenBytes(guess.token);
    if (more.empty()) break;
    translated.push_back(guess.token);
    survival *= guess.chance;
    bytes += more;
    chances.push_back(guess.chance);
    chances.resize(bytes.size(), 1);
    // K3 has ended a token here, so the new text is encoded alone, and cannot merge with the old.
    ids = ours_->Encode(bytes.substr(0, text::FindInvalidUtf8(bytes).value_or(bytes.size())),
                        text::Tokenizer::Mode::kSpecial);
  }

  Proposal proposal;
  size_t byte = 0;
  for (const TokenId id : std::span(ids).first(std::min(most, ids.size()))) {
    Guess& guess = proposal.emplace_back(Guess{id, 1});
    for (const size_t end = byte + ours_->TokenBytes(id).size(); byte < end; ++byte)
      guess.chance *= chances[byte];
  }
  return proposal;
}

}  // namespace deltafin::draft
