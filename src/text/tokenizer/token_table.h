#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/token.h"

namespace deltafin::text {

// Distinct byte strings, numbered from 0 in the order added. They share one buffer, so a whole
// vocabulary is three allocations.
class TokenTable {
 public:
  explicit TokenTable(size_t capacity);

  // Returns false, and adds nothing, if the table already has these bytes.
  bool Add(std::string_view bytes);

  std::optional<TokenId> Find(std::string_view bytes) const;
  std::string_view operator[](TokenId id) const {
    return {bytes_.data() + starts_[id], starts_[id + 1] - starts_[id]};
  }
  size_t size() const { return starts_.size() - 1; }

 private:
  static constexpr TokenId kEmpty = -1;

  // The slot that holds `bytes`, or else the empty one where they belong.
  size_t SlotOf(std::string_view bytes) const;

  std::string bytes_;
  std::vector<uint32_t> starts_;
  std::vector<TokenId> slots_;  // A hash table with linear probing, at most half full.
};

}  // namespace deltafin::text
