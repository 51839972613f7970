#pragma once

// Numbers in stored files, which are little-endian.

#include <bit>
#include <cstring>
#include <span>
#include <string>
#include <string_view>

namespace deltafin::io {

static_assert(std::endian::native == std::endian::little);

template <typename Value>
void Append(std::string& bytes, std::span<const Value> values) {
  bytes.append(reinterpret_cast<const char*>(values.data()), values.size_bytes());
}

template <typename Value>
Value ValueAt(std::string_view bytes, size_t offset) {
  Value value;
  std::memcpy(&value, bytes.data() + offset, sizeof value);
  return value;
}

}  // namespace deltafin::io
