#include "compute/host_data.h"

#include <bit>
#include <cmath>
#include <cstring>

#include "base/bf16.h"

namespace deltafin {
namespace {

constexpr uint32_t kPoisonBits = 0x7FC0BAD1;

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

}  // namespace

double HostMatrix::operator()(size_t row, size_t column) const {
  const size_t index = row * shape.cols + column;
  if (shape.encoding == Encoding::kBf16) return LoadBf16(values.data(), index);
  constexpr double kMagnitudes[] = {0, 0.5, 1, 1.5, 2, 3, 4, 6};
  const int code = (static_cast<int>(values[index / 2]) >> (index % 2 * 4)) & 15;
  const int scale = static_cast<int>(scales[index / kMxfp4Group]);
  if (scale == 255) return kNan;
  return std::ldexp(code >= 8 ? -kMagnitudes[code - 8] : kMagnitudes[code], scale - 127);
}

float RandomData::Uniform(float low, float high) {
  return static_cast<float>(low + (high - low) * (static_cast<double>(engine_()) * 0x1p-32));
}

HostRows RandomData::Rows(size_t count, size_t width, float low, float high) {
  HostRows rows(count, width);
  for (float& value : rows.values) value = Uniform(low, high);
  return rows;
}

HostMatrix RandomData::Matrix(const MatrixShape& shape) {
  HostMatrix matrix = {shape, std::vector<std::byte>(shape.value_bytes()),
                       std::vector<std::byte>(shape.scale_bytes())};
  const float limit = 2 / std::sqrt(static_cast<float>(shape.cols));
  if (shape.encoding == Encoding::kBf16) {
    for (size_t i = 0; i < matrix.values.size(); i += sizeof(uint16_t)) {
      const uint16_t bits = FloatToBf16(Uniform(-limit, limit));
      std::memcpy(&matrix.values[i], &bits, sizeof bits);
    }
    return matrix;
  }
  for (std::byte& codes : matrix.values) codes = static_cast<std::byte>(engine_());
  for (std::byte& scale : matrix.scales) {
    scale = static_cast<std::byte>(127 + std::ilogb(limit) - 1 - engine_() % 4);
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
  return CompareEach(actual, expected, [](float value, float other) {
    if (std::bit_cast<uint32_t>(value) == std::bit_cast<uint32_t>(other)) {
      return testing::AssertionSuccess();
    }
    return testing::AssertionFailure() << value << " differs from " << other;
  });
}

}  // namespace deltafin
