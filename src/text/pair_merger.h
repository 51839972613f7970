#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

#include "base/token.h"
#include "text/token_table.h"

namespace deltafin {

// Byte-pair encoding in O(n log n). It keeps its buffers between pieces, so each thread needs its
// own. The table must have every single byte, and outlive it.
class PairMerger {
 public:
  explicit PairMerger(const TokenTable& ranks) : ranks_(ranks) {}

  // A piece that is a token gives that token. Otherwise, starting from its bytes, the neighbours
  // that join into the lowest rank are merged, leftmost first, until none join into a token.
  void Encode(std::string_view piece, std::vector<TokenId>& ids);

 private:
  static constexpr TokenId kNone = -1;

  // A token of the piece, kept at the offset of its first byte.
  struct Node {
    uint32_t previous;
    uint32_t next;
    TokenId id;
    TokenId joined;  // With the next node. kNone if that is no token, or this was merged away.
  };

  void OfferPair(std::string_view piece, uint32_t start);

  const TokenTable& ranks_;
  std::vector<Node> nodes_;
  std::vector<uint64_t> heap_;  // rank << 32 | start, lowest on top. Stale entries are skipped.
};

}  // namespace deltafin
