#include "draft/lookup.h"

#include <algorithm>

namespace deltafin::draft {
namespace {

constexpr size_t kShortestMatch = 2;
constexpr size_t kLongestMatch = 64;  // A longer match predicts no better.

// The longer a repeat has lasted, the likelier it goes on.
double ChanceAfter(size_t matched) { return 1 - 2.0 / (std::min(matched, 2 * kLongestMatch) + 1); }

}  // namespace

Proposal LookupDrafter::Propose(const DraftText& text) {
  const std::span<const TokenId> tokens = text.tokens;
  size_t longest = 0;
  size_t source = 0;
  for (size_t end = tokens.size() - 1; end > longest && longest < kLongestMatch; --end) {
    size_t matched = 0;
    while (matched < std::min(end, kLongestMatch) &&
           tokens[end - 1 - matched] == tokens[tokens.size() - 1 - matched])
      ++matched;
    if (matched > longest) std::tie(longest, source) = std::pair(matched, end);
  }
  Proposal proposal;
  for (size_t i = 0; i < text.most && longest >= kShortestMatch; ++i) {
    // A copy that reaches the end of the text wraps around.
    proposal.push_back({tokens[source + i % (tokens.size() - source)], ChanceAfter(longest + i)});
  }
  return proposal;
}

}  // namespace deltafin::draft
