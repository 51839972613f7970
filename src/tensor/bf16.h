#pragma once

#include <bit>
#include <cstddef>
#include <cstdint>
#include <cstring>

namespace deltafin {

inline float Bf16ToFloat(uint16_t bits) { return std::bit_cast<float>(uint32_t{bits} << 16); }

// Rounds a finite value to nearest, ties to even.
inline uint16_t FloatToBf16(float value) {
  const auto bits = std::bit_cast<uint32_t>(value);
  return static_cast<uint16_t>((bits + 0x7FFF + ((bits >> 16) & 1)) >> 16);
}

// Value `index` of a BF16 array at any alignment.
inline float LoadBf16(const std::byte* values, size_t index) {
  uint16_t bits = 0;
  std::memcpy(&bits, values + index * sizeof bits, sizeof bits);
  return Bf16ToFloat(bits);
}

}  // namespace deltafin
