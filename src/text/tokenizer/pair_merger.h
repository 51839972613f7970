#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

#include "base/token.h"
#include "text/tokenizer/merge_list.h"
#include "text/tokenizer/token_table.h"

namespace deltafin::text {

// Byte-pair encoding in O(n log n). It keeps its buffers between pieces, so each thread needs its
// own. The table must have every single byte, and outlive it.
class PairMerger {
 public:
  // Any neighbours that spell a token join, and its id is their rank. A piece that is a token gives
  // that token.
  explicit PairMerger(const TokenTable& tokens) : tokens_(tokens) {}
  // Only the pairs on the list join. It too must outlive the merger.
  PairMerger(const TokenTable& tokens, const MergeList& merges)
      : tokens_(tokens), merges_(&merges) {}

  // Starting from the piece's bytes, the neighbours of the lowest rank are merged, leftmost first,
  // until none join.
  void Encode(std::string_view piece, std::vector<TokenId>& ids);

 private:
  static constexpr TokenId kNone = -1;

  // A token of the piece, kept at the offset of its first byte.
  struct Node {
    uint32_t previous;
    uint32_t next;
    TokenId id;
    int32_t rank;  // With the next node. kNone if they do not join, or this was merged away.
  };

  void OfferPair(std::string_view piece, uint32_t start);

  const TokenTable& tokens_;
  const MergeList* merges_ = nullptr;
  std::vector<Node> nodes_;
  std::vector<uint64_t> heap_;  // rank << 32 | start, lowest on top. Stale entries are skipped.
};

}  // namespace deltafin::text
