#include "compute/cpu/mxfp4_tables.h"

#include <bit>

namespace deltafin::cpu {
namespace {

constexpr uint32_t WeightAsBf16(int scale, int code) noexcept {
  constexpr uint32_t kInfinity = 0x7F80;
  constexpr uint32_t kNan = 0x7FC0;
  if (scale == 255) return kNan;
  const uint32_t sign = (code & 8) << 12;
  const int magnitude = code & 7;
  if (magnitude == 0) return sign;
  const int exponent = scale + magnitude / 2 - 1;
  const uint32_t fraction = magnitude > 1 && magnitude % 2 == 1 ? 0x40 : 0;
  if (exponent >= 255) return sign | kInfinity;
  if (exponent <= 0) return sign | ((0x80 | fraction) >> (1 - exponent));
  return sign | (exponent << 7) | fraction;
}

}  // namespace

constinit const std::array<Mxfp4Floats, 256> kMxfp4Floats = []() noexcept {
  std::array<Mxfp4Floats, 256> tables{};
  for (int scale = 0; scale < 256; ++scale) {
    for (int code = 0; code < 16; ++code) {
      tables[scale].weights[code] = std::bit_cast<float>(WeightAsBf16(scale, code) << 16);
    }
  }
  return tables;
}();

constinit const std::array<Mxfp4Bytes, 256> kMxfp4Bytes = []() noexcept {
  std::array<Mxfp4Bytes, 256> tables{};
  for (int scale = 0; scale < 256; ++scale) {
    for (int i = 0; i < 32; ++i) {
      const uint32_t weight = WeightAsBf16(scale, i % 16);
      tables[scale].low[i] = weight & 0xFF;
      tables[scale].high[i] = weight >> 8;
    }
  }
  return tables;
}();

}  // namespace deltafin::cpu
