#include "text/tokenizer/token_table.h"

#include <bit>
#include <functional>

#include "base/error.h"

namespace deltafin::text {

TokenTable::TokenTable(size_t capacity) : slots_(std::bit_ceil(2 * capacity), kEmpty) {
  starts_.reserve(capacity + 1);
  starts_.push_back(0);
}

bool TokenTable::Add(std::string_view bytes) {
  DELTAFIN_ASSERT(size() < slots_.size() / 2);
  TokenId& slot = slots_[SlotOf(bytes)];
  if (slot != kEmpty) return false;
  slot = size();
  bytes_ += bytes;
  starts_.push_back(bytes_.size());
  return true;
}

std::optional<TokenId> TokenTable::Find(std::string_view bytes) const {
  const TokenId id = slots_[SlotOf(bytes)];
  return id == kEmpty ? std::nullopt : std::optional(id);
}

size_t TokenTable::SlotOf(std::string_view bytes) const {
  const size_t mask = slots_.size() - 1;
  size_t slot = std::hash<std::string_view>()(bytes) & mask;
  while (slots_[slot] != kEmpty && (*this)[slots_[slot]] != bytes) slot = (slot + 1) & mask;
  return slot;
}

}  // namespace deltafin::text
