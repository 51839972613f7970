#pragma once

#include <cstdint>
#include <optional>
#include <unordered_map>
#include <vector>

#include "base/token.h"

namespace deltafin::text {

// The pairs of tokens that may join, ranked from 0 in the order added.
class MergeList {
 public:
  // A pair that is added again takes the later rank, as in Hugging Face's tokenizers.
  void Add(TokenId left, TokenId right, TokenId result) {
    ranks_[Key(left, right)] = results_.size();
    results_.push_back(result);
  }

  std::optional<int32_t> RankOf(TokenId left, TokenId right) const {
    const auto found = ranks_.find(Key(left, right));
    return found == ranks_.end() ? std::nullopt : std::optional(found->second);
  }
  TokenId ResultOf(int32_t rank) const { return results_[rank]; }

 private:
  static uint64_t Key(uint64_t left, uint64_t right) { return left << 32 | right; }

  std::unordered_map<uint64_t, int32_t> ranks_;
  std::vector<TokenId> results_;
};

}  // namespace deltafin::text
