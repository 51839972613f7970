#include "weights/spine/ring.h"

#include "base/error.h"

namespace deltafin {

size_t Ring::Take(size_t bytes) {
  const std::optional<size_t> begin = FindRoom(bytes);
  DELTAFIN_ASSERT(begin.has_value());
  taken_.push_back({*begin, *begin + bytes});
  return *begin;
}

std::optional<size_t> Ring::FindRoom(size_t bytes) const {
  if (taken_.empty()) return bytes <= bytes_ ? std::optional<size_t>(0) : std::nullopt;
  const size_t oldest = taken_.front().begin;
  const size_t next = taken_.back().end;
  const bool wrapped = next <= oldest;
  if (next + bytes <= (wrapped ? oldest : bytes_)) return next;
  if (!wrapped && bytes <= oldest) return 0;
  return std::nullopt;
}

}  // namespace deltafin
