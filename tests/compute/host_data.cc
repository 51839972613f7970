#include "compute/host_data.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>

#include "tensor/bf16.h"
#include "tensor/packing.h"

namespace deltafin {
namespace {

constexpr uint32_t kPoisonBits = 0x7FC0BAD1;

template <typename Value>
Value Load(const std::vector<std::byte>& bytes, size_t offset) {
  Value value;
  std::memcpy(&value, &bytes[offset], sizeof value);
  return value;
}

// Decodes a weight as docs/internals/formats.md says, without the product's decoder.
float PackedWeight(const HostMatrix& matrix, size_t row, size_t column) {
  const size_t group = row * matrix.shape.row_bytes() + column / 32 * 48;
  const size_t k = column % 32;
  const auto low = Load<uint8_t>(matrix.values, group + k % 16 * 2 + k / 16);
  const unsigned code = Load<uint16_t>(matrix.values, group + 32 + k % 8 * 2) >> (k / 8 * 4);
  const auto record = Load<PackedRow>(matrix.scales, row * 8);
  unsigned high = (code & 8) << 4 | (record.base + (code & 7));
  for (size_t i = 0; (code & 15) == 0 && i < record.escapes; ++i) {
    const auto escape =
        Load<PackedEscape>(matrix.scales, matrix.shape.rows * 8 + (record.first_escape + i) * 4);
    if (escape.column == column) high = escape.high_byte;
  }
  return Bf16ToFloat(high << 8 | low);
}

HostMatrix Zeros(const MatrixShape& shape) {
  return {shape, std::vector<std::byte>(shape.value_bytes()),
          std::vector<std::byte>(shape.scale_bytes())};
}

template <typename Value, typename Check>
testing::AssertionResult CompareEach(const HostRows& actual, const Table<Value>& expected,
                                     const Check& check) {
  if (actual.values.empty() || actual.count != expected.count || actual.width != expected.width) {
    return testing::AssertionFailure() << actual.count << " x " << actual.width << " values, not "
                                       << expected.count << " x " << expected.width;
  }
  for (size_t i = 0; i < actual.values.size(); ++i) {
    testing::AssertionResult result = IsPoison(actual.values[i])
                                          ? testing::AssertionFailure() << "poison"
                                          : check(actual.values[i], expected.values[i]);
    if (!result) return result << " in row " << i / actual.width << ", column " << i % actual.width;
  }
  return testing::AssertionSuccess();
}

testing::AssertionResult HaveSameBits(float value, float other) {
  if (std::bit_cast<uint32_t>(value) == std::bit_cast<uint32_t>(other)) {
    return testing::AssertionSuccess();
  }
  return testing::AssertionFailure() << value << " differs from " << other;
}

}  // namespace

double HostMatrix::operator()(size_t row, size_t column) const {
  const size_t index = row * shape.cols + column;
  if (shape.encoding == Encoding::kBf16) return LoadBf16(values.data(), index);
  if (shape.encoding == Encoding::kPacked) return PackedWeight(*this, row, column);
  if (shape.encoding == Encoding::kInt8) {
    return static_cast<int8_t>(values[index]) * double{Load<float>(scales, row * sizeof(float))};
  }
  constexpr double kMagnitudes[] = {0, 0.5, 1, 1.5, 2, 3, 4, 6};
  const int code = (static_cast<int>(values[index / 2]) >> (index % 2 * 4)) & 15;
  const int scale = static_cast<int>(scales[index / kMxfp4Group]);
  if (scale == 255) return kNan;
  return std::ldexp(code >= 8 ? -kMagnitudes[code - 8] : kMagnitudes[code], scale - 127);
}

void HostMatrix::SetBits(size_t index, uint16_t bits) {
  std::memcpy(&values[index * sizeof bits], &bits, sizeof bits);
}

HostMatrix HostMatrix::Packed() const {
  HostMatrix packed = Zeros(PackedShape(values, shape.rows, shape.cols));
  EXPECT_TRUE(Pack(values, packed.shape, packed.values, packed.scales));
  return packed;
}

float RandomData::Uniform(float low, float high) {
  return static_cast<float>(low + (high - low) * (static_cast<double>(engine_()) * 0x1p-32));
}

HostRows RandomData::Rows(size_t count, size_t width, float low, float high) {
  HostRows rows(count, width);
  for (float& value : rows.values) value = Uniform(low, high);
  return rows;
}

Positions RandomData::Choices(size_t rows, size_t count, size_t end) {
  Positions chosen(rows, count);
  for (size_t row = 0; row < rows; ++row) {
    for (size_t position = 0, taken = 0; taken < count; ++position) {
      if (engine_() % (end - position) < count - taken) chosen(row, taken++) = position;
    }
  }
  return chosen;
}

HostMatrix RandomData::Matrix(const MatrixShape& shape) {
  if (shape.encoding == Encoding::kPacked) return WithEscapes(shape.rows, shape.cols).Packed();
  HostMatrix matrix = Zeros(shape);
  const float limit = 2 / std::sqrt(static_cast<float>(shape.cols));
  if (shape.encoding == Encoding::kBf16) {
    for (size_t i = 0; i < shape.rows * shape.cols; ++i) {
      matrix.SetBits(i, FloatToBf16(Uniform(-limit, limit)));
    }
    return matrix;
  }
  for (std::byte& codes : matrix.values) codes = static_cast<std::byte>(engine_());
  if (shape.encoding == Encoding::kInt8) {
    std::ranges::replace(matrix.values, std::byte{0x80}, std::byte{0});
    const HostRows scales = Rows(shape.rows, 1, limit / 512, limit / 128);
    std::memcpy(matrix.scales.data(), scales.values.data(), matrix.scales.size());
    return matrix;
  }
  for (std::byte& scale : matrix.scales) {
    scale = static_cast<std::byte>(127 + std::ilogb(limit) - 1 - engine_() % 4);
  }
  return matrix;
}

HostMatrix RandomData::WithEscapes(size_t rows, size_t cols) {
  constexpr float kShares[] = {0.001f, 0, 0, 0.01f, 0, 0.0002f, 0, 0, 0, 0.1f, 0};
  const float limit = 2 / std::sqrt(static_cast<float>(cols));
  HostMatrix matrix = Zeros({Encoding::kBf16, rows, cols});
  for (size_t i = 0; i < rows * cols; ++i) {
    const float share = kShares[i / cols % std::size(kShares)];
    const bool is_small = share > 0 && Uniform(0, 1) >= share;
    matrix.SetBits(i, FloatToBf16(Uniform(-limit, limit) * (is_small ? 0x1p-20f : 1)));
  }
  return matrix;
}

float Poison() { return std::bit_cast<float>(kPoisonBits); }

bool IsPoison(float value) { return std::bit_cast<uint32_t>(value) == kPoisonBits; }

testing::AssertionResult Matches(const HostRows& actual, const Estimates& expected) {
  return CompareEach(actual, expected, [](float value, const Estimate& estimate) {
    const bool matches = std::isnan(estimate.value)
                             ? std::isnan(value)
                             : std::abs(value - estimate.value) <= estimate.tolerance();
    if (matches) return testing::AssertionSuccess();
    return testing::AssertionFailure()
           << value << " is not within " << estimate.tolerance() << " of " << estimate.value;
  });
}

testing::AssertionResult SameBytes(const HostRows& actual, const HostRows& expected) {
  return CompareEach(actual, expected, HaveSameBits);
}

testing::AssertionResult SameBitsOrNans(const HostRows& actual, const HostRows& expected) {
  return CompareEach(actual, expected, [](float value, float other) {
    if (std::isnan(value) && std::isnan(other)) return testing::AssertionSuccess();
    return HaveSameBits(value, other);
  });
}

}  // namespace deltafin
