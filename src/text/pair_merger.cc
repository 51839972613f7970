#include "text/pair_merger.h"

#include <algorithm>
#include <functional>

namespace deltafin {

void PairMerger::Encode(std::string_view piece, std::vector<TokenId>& ids) {
  if (const std::optional<TokenId> whole = ranks_.Find(piece)) {
    ids.push_back(*whole);
    return;
  }
  const uint32_t size = piece.size();
  nodes_.resize(size);
  for (uint32_t at = 0; at < size; ++at) {
    nodes_[at] = {at - 1, at + 1, ranks_.Find(piece.substr(at, 1)).value_or(kNone), kNone};
  }
  for (uint32_t at = 0; at < size; ++at) OfferPair(piece, at);

  while (!heap_.empty()) {
    std::pop_heap(heap_.begin(), heap_.end(), std::greater());
    const TokenId rank = heap_.back() >> 32;
    const uint32_t start = heap_.back() & 0xFFFFFFFF;
    heap_.pop_back();
    Node& left = nodes_[start];
    if (left.joined != rank) continue;
    Node& right = nodes_[left.next];
    right.joined = kNone;
    left.id = rank;
    left.next = right.next;
    if (left.next < size) nodes_[left.next].previous = start;
    OfferPair(piece, start);
    if (start > 0) OfferPair(piece, left.previous);
  }
  for (uint32_t at = 0; at < size; at = nodes_[at].next) ids.push_back(nodes_[at].id);
}

void PairMerger::OfferPair(std::string_view piece, uint32_t start) {
  Node& node = nodes_[start];
  node.joined = kNone;
  if (node.next == piece.size()) return;
  node.joined = ranks_.Find(piece.substr(start, nodes_[node.next].next - start)).value_or(kNone);
  if (node.joined == kNone) return;
  heap_.push_back(static_cast<uint64_t>(node.joined) << 32 | start);
  std::push_heap(heap_.begin(), heap_.end(), std::greater());
}

}  // namespace deltafin
