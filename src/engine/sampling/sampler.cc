#include "engine/sampling/sampler.h"

#include <algorithm>
#include <cmath>
#include <vector>

#include "base/portable_math.h"
#include "base/random.h"

namespace deltafin {
namespace {

struct Candidate {
  double weight;  // 1 for the likeliest.
  TokenId token;
};

// The fewest first candidates whose weights add up to more than `share` of the total.
size_t CountToExceed(const std::vector<Candidate>& candidates, double share) {
  double total = 0;
  for (const Candidate& candidate : candidates) total += candidate.weight;
  double sum = 0;
  for (size_t count = 1; count < candidates.size(); ++count) {
    sum += candidates[count - 1].weight;
    if (sum > share * total) return count;
  }
  return candidates.size();
}

}  // namespace

TokenId SampleToken(std::span<const float> logits, const Sampling& sampling, size_t position) {
  const auto best = std::ranges::max_element(logits);
  if (sampling.temperature == 0) return static_cast<TokenId>(best - logits.begin());

  std::vector<Candidate> candidates(logits.size());
  for (size_t token = 0; token < logits.size(); ++token) {
    const double weight = portable::Exp((double{logits[token]} - *best) / sampling.temperature);
    candidates[token] = {weight, static_cast<TokenId>(token)};
  }
  const size_t kept = sampling.top_k > 0 ? std::min(sampling.top_k, logits.size()) : logits.size();
  if (kept < logits.size() || sampling.top_p < 1) {
    const auto likelier = [&](const Candidate& a, const Candidate& b) {
      return logits[a.token] != logits[b.token] ? logits[a.token] > logits[b.token]
                                                : a.token < b.token;
    };
    std::ranges::partial_sort(candidates, candidates.begin() + kept, likelier);
    candidates.resize(kept);
    // A set whose probability exactly equals top_p is enough.
    candidates.resize(CountToExceed(candidates, std::nextafter(sampling.top_p, 0.0)));
  }
  std::erase_if(candidates,
                [&](const Candidate& c) { return c.weight == 0 || c.weight < sampling.min_p; });

  const double draw = RandomStream(sampling.seed, position).NextUniform();
  return candidates[CountToExceed(candidates, draw) - 1].token;
}

}  // namespace deltafin
