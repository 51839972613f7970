#pragma once

#include <cstdint>
#include <optional>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "base/token.h"
#include "text/tokenizer/token_table.h"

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

// Byte-pair encoding of the pretokenizer's pieces, in O(n log n). It reuses its buffers, so each
// thread needs its own. The token table must have every single byte, and outlive the merger.
class PairMerger {
 public:
  // Merges as tiktoken does: any neighbours that spell a token join, and its id is their rank. A
  // piece that is a token gives that token.
  explicit PairMerger(const TokenTable& tokens) : tokens_(tokens) {}
  // Merges as Hugging Face does: only the pairs in `merges` join. The list must outlive the merger.
  PairMerger(const TokenTable& tokens, const MergeList& merges)
      : tokens_(tokens), merges_(&merges) {}

  // Appends the piece's tokens. Starting from its bytes, the neighbours of the lowest rank are
  // merged, leftmost first, until none join.
  void Encode(std::string_view piece, std::vector<TokenId>& ids);
  // Cuts the text into pieces with a pretokenizer, and encodes each.
  void EncodeText(std::string_view text, size_t (*first_piece_size)(std::string_view),
                  std::vector<TokenId>& ids);

 private:
  static constexpr TokenId kNone = -1;

  // A token of the piece, kept at the offset of its first byte.
  struct Node {
    uint32_t previous;
    uint32_t next;
    TokenId id;
    int32_t rank;  // The rank of merging with the next node. kNone if they cannot, or this is gone.
  };

  void OfferPair(std::string_view piece, uint32_t start);

  const TokenTable& tokens_;
  const MergeList* merges_ = nullptr;
  std::vector<Node> nodes_;
  std::vector<uint64_t> heap_;  // rank << 32 | start, lowest on top. Stale entries are skipped.
};

}  // namespace deltafin::text
