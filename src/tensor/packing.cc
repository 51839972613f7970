#include "tensor/packing.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstdint>
#include <cstring>
#include <limits>
#include <numeric>

#include "base/fail.h"
#include "tensor/bf16.h"

namespace deltafin {
namespace {

static_assert(std::endian::native == std::endian::little);

// The compiler's generic vectors are enough: even at 16 bytes they pack faster than drives read.
using Words = uint16_t __attribute__((vector_size(16)));
using SignedWords = int16_t __attribute__((vector_size(16)));
constexpr size_t kLanes = sizeof(Words) / sizeof(uint16_t);
constexpr size_t kParts = kWidthStep / kLanes;

// A weight's level is its high byte without the sign: the upper seven bits of its exponent.
constexpr unsigned kLevels = 128;
constexpr unsigned kWindow = 8;  // The levels that a row's codes reach.
static_assert(kHighestPackedBase + kWindow == kLevels);

// With no more escapes than this, a row is not searched for a better window.
constexpr size_t kWeightsPerRareEscape = 2048;
constexpr size_t kColumnLimit = size_t{1} << 24;

template <typename T>
T LoadAt(const std::byte* from, size_t index) {
  T value;
  std::memcpy(&value, from + index * sizeof value, sizeof value);
  return value;
}

template <typename T>
void StoreAt(const T& value, std::byte* to, size_t index) {
  std::memcpy(to + index * sizeof value, &value, sizeof value);
}

unsigned HighByte(const std::byte* row, size_t column) {
  return std::to_integer<unsigned>(row[2 * column + 1]);
}

// The bits of the largest magnitude. A NaN counts as larger than any.
uint16_t LargestMagnitude(const std::byte* row, size_t cols) {
  SignedWords largest = {};
  for (size_t i = 0; i < cols / kLanes; ++i) {
    const SignedWords magnitudes = LoadAt<SignedWords>(row, i) & 0x7FFF;
    largest = magnitudes > largest ? magnitudes : largest;
  }
  return std::ranges::max(std::bit_cast<std::array<uint16_t, kLanes>>(largest));
}

// Levels below the base wrap around, and so also come out as kWindow or more.
Words Offsets(Words weights, uint16_t base) { return (((weights >> 8) & 0x7F) - base) & 0xFF; }

// All ones in the lanes that need an escape.
Words Escaping(Words offsets) {
  return std::bit_cast<Words>(std::bit_cast<SignedWords>(offsets) >= int16_t{kWindow});
}

size_t CountEscapes(const std::byte* row, size_t cols, uint16_t base) {
  constexpr size_t kRun = 0xFFFF;  // Vectors that the counters can take.
  size_t total = 0;
  for (size_t first = 0; first < cols / kLanes; first += kRun) {
    Words counts = {};
    for (size_t i = first; i < std::min(first + kRun, cols / kLanes); ++i) {
      counts -= Escaping(Offsets(LoadAt<Words>(row, i), base));
    }
    for (size_t lane = 0; lane < kLanes; ++lane) total += counts[lane];
  }
  return total;
}

struct Window {
  uint16_t base = 0;
  size_t escapes = 0;
};

Window FullestWindow(const std::byte* row, size_t cols) {
  std::array<size_t, kLevels + 1> below{};
  for (size_t column = 0; column < cols; ++column) ++below[HighByte(row, column) % kLevels + 1];
  std::partial_sum(below.begin(), below.end(), below.begin());
  Window best = {0, cols};
  for (unsigned base = 0; base + kWindow <= kLevels; ++base) {
    const size_t escapes = cols - (below[base + kWindow] - below[base]);
    if (escapes < best.escapes) best = {static_cast<uint16_t>(base), escapes};
  }
  return best;
}

// The window that ends at the largest weight, unless an outlier has pulled that too high.
Window ChooseWindow(const std::byte* row, size_t cols) {
  const unsigned end = (LargestMagnitude(row, cols) >> 8) + 1;
  const auto base = static_cast<uint16_t>(std::max(end, kWindow) - kWindow);
  const size_t escapes = CountEscapes(row, cols, base);
  if (escapes <= 1 + cols / kWeightsPerRareEscape) return {base, escapes};
  return FullestWindow(row, cols);
}

// Tells whether any of the weights needs an escape.
bool PackGroup(const std::byte* bf16, uint16_t base, std::byte* group) {
  Words codes = {};
  Words escaping = {};
#pragma GCC unroll 4
  for (size_t part = 0; part < kParts; ++part) {
    const auto weights = LoadAt<Words>(bf16, part);
    const Words offsets = Offsets(weights, base);
    escaping |= Escaping(offsets);
    codes |= ((((weights >> 12) & 8) | offsets) & ~Escaping(offsets)) << (4 * part);
  }
  for (size_t part = 0; part < 2; ++part) {
    StoreAt<Words>((LoadAt<Words>(bf16, part) & 0xFF) | (LoadAt<Words>(bf16, part + 2) << 8), group,
                   part);
  }
  StoreAt(codes, group + kPackedCodesOffset, 0);
  const auto halves = std::bit_cast<std::array<uint64_t, 2>>(escaping);
  return (halves[0] | halves[1]) != 0;
}

void PackRow(const std::byte* row, size_t cols, uint16_t base, std::byte* values,
             std::byte* escapes) {
  size_t count = 0;
  for (size_t first = 0; first < cols; first += kWidthStep, values += kPackedGroupBytes) {
    if (!PackGroup(row + 2 * first, base, values)) continue;
    for (size_t column = first; column < first + kWidthStep; ++column) {
      const unsigned high_byte = HighByte(row, column);
      if (high_byte % kLevels - base < kWindow) continue;
      StoreAt(PackedEscape{high_byte, static_cast<uint32_t>(column)}, escapes, count++);
    }
  }
}

void UnpackGroup(const std::byte* group, uint16_t base, std::byte* bf16) {
  const auto codes = LoadAt<Words>(group + kPackedCodesOffset, 0);
#pragma GCC unroll 4
  for (size_t part = 0; part < kParts; ++part) {
    const Words code = codes >> (4 * part);
    const Words low = (LoadAt<Words>(group, part % 2) >> (part / 2 * 8)) & 0xFF;
    StoreAt<Words>(((code & 8) << 12) | (((code & 7) + base) << 8) | low, bf16, part);
  }
}

void RoundRow(const std::byte* row, size_t cols, float scale, std::byte* values) {
  // Adding this constant rounds to a whole number, ties to even, and leaves it in the low bits.
  constexpr float kRounder = 0x1.8p23f;
  for (size_t first = 0; first < cols; first += kWidthStep) {
    const auto weights = LoadAt<std::array<uint16_t, kWidthStep>>(row, first / kWidthStep);
    std::array<uint8_t, kWidthStep> codes;
    for (size_t i = 0; i < kWidthStep; ++i) {
      const float rounded = Bf16ToFloat(weights[i]) / scale + kRounder;
      codes[i] = static_cast<uint8_t>(std::bit_cast<uint32_t>(rounded));
    }
    StoreAt(codes, values + first, 0);
  }
}

// Returns how many of the matrix's rows `bf16` holds.
size_t CountRows(const MatrixShape& shape, Encoding encoding, std::span<const std::byte> bf16,
                 size_t first_row, std::span<const std::byte> values,
                 std::span<const std::byte> scales) {
  DELTAFIN_ASSERT(shape.encoding == encoding);
  DELTAFIN_ASSERT(shape.cols % kWidthStep == 0 && shape.cols > 0 && shape.cols < kColumnLimit);
  DELTAFIN_ASSERT(values.size() == shape.value_bytes() && scales.size() == shape.scale_bytes());
  const size_t rows = bf16.size() / (2 * shape.cols);
  DELTAFIN_ASSERT(bf16.size() == rows * 2 * shape.cols && first_row + rows <= shape.rows);
  return rows;
}

[[noreturn]] void FailDamagedRow(size_t row) {
  Fail(ErrorKind::kCorrupt,
       "row {} of a packed matrix is damaged; run `deltafin doctor --repair` on the store", row);
}

}  // namespace

MatrixShape PackedShape(std::span<const std::byte> bf16, size_t rows, size_t cols) {
  DELTAFIN_ASSERT(cols % kWidthStep == 0 && bf16.size() == rows * cols * 2);
  MatrixShape shape = {Encoding::kPacked, rows, cols};
  for (size_t row = 0; row < rows; ++row) {
    shape.escapes += ChooseWindow(bf16.data() + row * cols * 2, cols).escapes;
  }
  return shape;
}

bool Pack(std::span<const std::byte> bf16, const MatrixShape& shape, std::span<std::byte> values,
          std::span<std::byte> scales) {
  DELTAFIN_ASSERT(bf16.size() == shape.rows * shape.cols * 2);
  std::ranges::fill(scales, std::byte{0});
  return PackRows(bf16, 0, 0, shape, values, scales).has_value();
}

std::optional<size_t> PackRows(std::span<const std::byte> bf16, size_t first_row,
                               size_t first_escape, const MatrixShape& shape,
                               std::span<std::byte> values, std::span<std::byte> scales) {
  const size_t rows = CountRows(shape, Encoding::kPacked, bf16, first_row, values, scales);
  DELTAFIN_ASSERT(shape.escapes <= std::numeric_limits<uint32_t>::max());
  std::byte* const escapes = scales.data() + shape.rows * sizeof(PackedRow);
  size_t used = first_escape;
  for (size_t row = first_row; row < first_row + rows; ++row) {
    const std::byte* weights = bf16.data() + (row - first_row) * shape.cols * 2;
    const Window window = ChooseWindow(weights, shape.cols);
    if (used + window.escapes > shape.escapes) return std::nullopt;
    StoreAt(
        PackedRow{static_cast<uint32_t>(used), window.base, static_cast<uint32_t>(window.escapes)},
        scales.data(), row);
    PackRow(weights, shape.cols, window.base, values.data() + row * shape.row_bytes(),
            escapes + used * sizeof(PackedEscape));
    used += window.escapes;
  }
  return used;
}

void CheckPacked(const MatrixShape& shape, std::span<const std::byte> scales) {
  DELTAFIN_ASSERT(shape.encoding == Encoding::kPacked && scales.size() == shape.scale_bytes());
  const std::byte* escapes = scales.data() + shape.rows * sizeof(PackedRow);
  for (size_t row = 0; row < shape.rows; ++row) {
    const auto record = LoadAt<PackedRow>(scales.data(), row);
    const size_t end = size_t{record.first_escape} + record.escapes;
    if (record.base > kHighestPackedBase || end > shape.escapes) FailDamagedRow(row);
    size_t least_column = 0;
    for (size_t i = record.first_escape; i < end; ++i) {
      const size_t column = LoadAt<PackedEscape>(escapes, i).column;
      if (column < least_column || column >= shape.cols) FailDamagedRow(row);
      least_column = column + 1;
    }
  }
}

void Unpack(const MatrixShape& shape, std::span<const std::byte> values,
            std::span<const std::byte> scales, std::span<std::byte> bf16) {
  DELTAFIN_ASSERT(bf16.size() == shape.rows * shape.cols * 2);
  CheckPacked(shape, scales);
  UnpackRows(shape, values, scales, 0, bf16);
}

void UnpackRows(const MatrixShape& shape, std::span<const std::byte> values,
                std::span<const std::byte> scales, size_t first_row, std::span<std::byte> bf16) {
  const size_t rows = CountRows(shape, Encoding::kPacked, bf16, first_row, values, scales);
  const std::byte* escapes = scales.data() + shape.rows * sizeof(PackedRow);
  const std::byte* group = values.data() + first_row * shape.row_bytes();
  for (size_t row = 0; row < rows; ++row) {
    const auto record = LoadAt<PackedRow>(scales.data(), first_row + row);
    std::byte* weights = bf16.data() + row * shape.cols * 2;
    for (size_t first = 0; first < shape.cols; first += kWidthStep, group += kPackedGroupBytes) {
      UnpackGroup(group, record.base, weights + 2 * first);
    }
    for (size_t i = 0; i < record.escapes; ++i) {
      const auto escape = LoadAt<PackedEscape>(escapes, record.first_escape + i);
      weights[2 * size_t{escape.column} + 1] = static_cast<std::byte>(escape.high_byte);
    }
  }
}

void RoundToInt8(std::span<const std::byte> bf16, const MatrixShape& shape,
                 std::span<std::byte> values, std::span<std::byte> scales) {
  DELTAFIN_ASSERT(CountRows(shape, Encoding::kInt8, bf16, 0, values, scales) == shape.rows);
  for (size_t row = 0; row < shape.rows; ++row) {
    const std::byte* weights = bf16.data() + row * shape.cols * 2;
    const std::span<std::byte> codes = values.subspan(row * shape.cols, shape.cols);
    const float largest = Bf16ToFloat(LargestMagnitude(weights, shape.cols));
    const float scale =
        std::isfinite(largest) ? largest / 127 : std::numeric_limits<float>::quiet_NaN();
    StoreAt(scale, scales.data(), row);
    if (scale > 0) {
      RoundRow(weights, shape.cols, scale, codes.data());
    } else {
      std::ranges::fill(codes, std::byte{0});
    }
  }
}

}  // namespace deltafin
