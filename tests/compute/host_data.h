#pragma once

// Inputs and results in ordinary memory, and the ways to compare them.

#include <gtest/gtest.h>

#include <cstddef>
#include <cstdint>
#include <limits>
#include <random>
#include <vector>

#include "compute/estimate.h"
#include "tensor/matrix.h"

namespace deltafin {

inline constexpr float kNan = std::numeric_limits<float>::quiet_NaN();

template <typename Value>
struct Table {
  size_t count = 0;
  size_t width = 0;
  std::vector<Value> values;

  Table() = default;
  Table(size_t rows, size_t columns, Value fill = {})
      : count(rows), width(columns), values(rows * columns, fill) {}
  template <typename Other>
  Table(const Table<Other>& other)
      : count(other.count), width(other.width), values(other.values.begin(), other.values.end()) {}

  Value& operator()(size_t row, size_t column) { return values[row * width + column]; }
  const Value& operator()(size_t row, size_t column) const { return values[row * width + column]; }

  Table Slice(size_t first, size_t rows) const {
    Table slice(rows, width);
    slice.values.assign(values.begin() + first * width, values.begin() + (first + rows) * width);
    return slice;
  }
};

using HostRows = Table<float>;
using Estimates = Table<Estimate>;
using Positions = Table<uint32_t>;

struct HostMatrix {
  MatrixShape shape;
  std::vector<std::byte> values;
  std::vector<std::byte> scales;

  double operator()(size_t row, size_t column) const;

  // Access to the raw bits of a BF16 matrix.
  void SetBits(size_t index, uint16_t bits);
  HostMatrix Packed() const;
};

// Random test data, the same on every platform.
class RandomData {
 public:
  float Uniform(float low, float high);
  HostRows Rows(size_t count, size_t width, float low = -2, float high = 2);
  // Each row has `count` of the positions below `end`, in rising order.
  Positions Choices(size_t rows, size_t count, size_t end);
  // Scaled so that a product is about as large as its input.
  HostMatrix Matrix(const MatrixShape& shape);
  // BF16 whose rows range from no escapes to many, when packed. They are the row's large weights,
  // so that no sum hides a lost one.
  HostMatrix WithEscapes(size_t rows, size_t cols);

 private:
  std::mt19937 engine_{1};  // NOLINT(bugprone-random-generator-seed)
};

// What Rig fills outputs and padding with: a NaN that arithmetic does not make.
float Poison();
bool IsPoison(float value);

// Whether each value is within its estimate's tolerance, and NaN just where that is NaN.
testing::AssertionResult Matches(const HostRows& actual, const Estimates& expected);

testing::AssertionResult SameBytes(const HostRows& actual, const HostRows& expected);
// SameBytes, except that any NaN stands for any other.
testing::AssertionResult SameBitsOrNans(const HostRows& actual, const HostRows& expected);

}  // namespace deltafin
