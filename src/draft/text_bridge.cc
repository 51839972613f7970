#include "draft/text_bridge.h"

#include <algorithm>

#include "base/portable_math.h"
#include "base/sizes.h"

namespace deltafin::draft {
namespace {

constexpr size_t kWindowTokens = 1024;
// A draft that is less likely than this to be accepted never pays for its row.
constexpr double kLeastSurvival = 0.15;

DraftToken Likeliest(std::span<const float> logits) {
  const auto best = std::ranges::max_element(logits);
  double total = 0;
  for (const float logit : logits) total += portable::Exp(logit - *best);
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
  std::vector<double> chances;  // By byte: the chance of the token that begins there, or 1.
  std::vector<TokenId> ids;
  double survival = 1;
  // One token more than is wanted shows that the last one is complete.
  for (size_t step = 0; step < MostSteps(most) && ids.size() <= most && survival >= kLeastSurvival;
       ++step) {
    const DraftToken drafted = Likeliest(next(translated));
    const std::string_view more = theirs_.TokenBytes(drafted.token);
    if (more.empty()) break;
    translated.push_back(drafted.token);
    survival *= drafted.chance;
    bytes += more;
    chances.push_back(drafted.chance);
    chances.resize(bytes.size(), 1);
    // K3 has ended a token here, so the new text is encoded alone, and cannot merge with the old.
    ids = ours_->Encode(bytes.substr(0, text::FindInvalidUtf8(bytes).value_or(bytes.size())),
                        text::Tokenizer::Mode::kSpecial);
  }

  Proposal proposal;
  size_t byte = 0;
  for (const TokenId id : std::span(ids).first(std::min(most, ids.size()))) {
    DraftToken& drafted = proposal.emplace_back(DraftToken{id, 1});
    for (const size_t end = byte + ours_->TokenBytes(id).size(); byte < end; ++byte)
      drafted.chance *= chances[byte];
  }
  return proposal;
}

}  // namespace deltafin::draft
