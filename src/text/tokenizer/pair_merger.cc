#include "text/tokenizer/pair_merger.h"

#include <algorithm>
#include <functional>

namespace deltafin::text {

void PairMerger::Encode(std::string_view piece, std::vector<TokenId>& ids) {
  if (const std::optional<TokenId> whole = merges_ ? std::nullopt : tokens_.Find(piece)) {
    ids.push_back(*whole);
    return;
  }
  const uint32_t size = piece.size();
  nodes_.resize(size);
  for (uint32_t at = 0; at < size; ++at) {
    nodes_[at] = {at - 1, at + 1, tokens_.Find(piece.substr(at, 1)).value_or(kNone), kNone};
  }
  for (uint32_t at = 0; at < size; ++at) OfferPair(piece, at);

  while (!heap_.empty()) {
    std::pop_heap(heap_.begin(), heap_.end(), std::greater());
    const int32_t rank = heap_.back() >> 32;
    const uint32_t start = heap_.back() & 0xFFFFFFFF;
    heap_.pop_back();
    Node& left = nodes_[start];
    if (left.rank != rank) continue;
    Node& right = nodes_[left.next];
    right.rank = kNone;
    left.id = merges_ ? merges_->ResultOf(rank) : rank;
    left.next = right.next;
    if (left.next < size) nodes_[left.next].previous = start;
    OfferPair(piece, start);
    if (start > 0) OfferPair(piece, left.previous);
  }
  for (uint32_t at = 0; at < size; at = nodes_[at].next) ids.push_back(nodes_[at].id);
}

void PairMerger::EncodeText(std::string_view text, size_t (*first_piece_size)(std::string_view),
                            std::vector<TokenId>& ids) {
  while (!text.empty()) {
    const size_t size = first_piece_size(text);
    Encode(text.substr(0, size), ids);
    text.remove_prefix(size);
  }
}

void PairMerger::OfferPair(std::string_view piece, uint32_t start) {
  Node& node = nodes_[start];
  node.rank = kNone;
  if (node.next == piece.size()) return;
  const Node& next = nodes_[node.next];
  const std::optional<int32_t> rank = merges_
                                          ? merges_->RankOf(node.id, next.id)
                                          : tokens_.Find(piece.substr(start, next.next - start));
  if (!rank) return;
  node.rank = *rank;
  heap_.push_back(static_cast<uint64_t>(node.rank) << 32 | start);
  std::push_heap(heap_.begin(), heap_.end(), std::greater());
}

}  // namespace deltafin::text
