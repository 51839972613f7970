#include <cmath>
#include <cstring>

#include "compute/rig.h"
#include "compute/twins.h"
#include "tensor/bf16.h"

namespace deltafin {
namespace {

constexpr Encoding kEncodings[] = {Encoding::kBf16, Encoding::kMxfp4, Encoding::kPacked,
                                   Encoding::kInt8};

HostRows Multiply(Rig& rig, const WeightView& weights, const HostRows& x) {
  const Rows out = rig.Poisoned(x.count, weights.shape.rows, Rig::Layout::kUnaligned);
  rig->MatMul(weights, rig.Put(x), out);
  return rig.Get(out);
}

class MatMulSuite : public BackendTest {
 protected:
  void ExpectMatch(const HostMatrix& weights, const HostRows& x) {
    Rig rig(GetParam(), x.width);
    EXPECT_TRUE(Matches(Multiply(rig, rig.Put(weights), x), twin::MatMul(weights, x)))
        << x.count << " rows by " << weights.shape.rows << " x " << weights.shape.cols
        << " in encoding " << static_cast<int>(weights.shape.encoding);
  }

  RandomData random;
};

TEST_P(MatMulSuite, MatchesItsTwinAtOddSizes) {
  struct Case {
    size_t inputs, rows, cols;
  };
  for (const Encoding encoding : kEncodings) {
    for (const auto& [inputs, rows, cols] : {Case{1, 1, 32},
                                             {1, 1031, 1056},
                                             {2, 3, 96},
                                             {3, 23, 160},
                                             {7, 25, 2080},
                                             {13, 130, 800},
                                             {65, 49, 3104},
                                             {2100, 7, 64}}) {
      ExpectMatch(random.Matrix({encoding, rows, cols}), random.Rows(inputs, cols));
    }
  }
}

TEST_P(MatMulSuite, MatchesItsTwinAtK3Widths) {
  for (const size_t inputs : {1, 9}) {
    for (const Encoding encoding : {Encoding::kBf16, Encoding::kPacked, Encoding::kInt8}) {
      ExpectMatch(random.Matrix({encoding, 96, 7168}), random.Rows(inputs, 7168));
      ExpectMatch(random.Matrix({encoding, 29, 33792}), random.Rows(inputs, 33792));
    }
    ExpectMatch(random.Matrix({Encoding::kMxfp4, 96, 3584}), random.Rows(inputs, 3584));
  }
}

// With one input in each row, no sum hides a wrong weight or a rounded activation.
TEST_P(MatMulSuite, KeepsAllBitsOfEachProduct) {
  HostRows diagonal(160, 160);
  for (size_t i = 0; i < diagonal.count; ++i) diagonal(i, i) = random.Uniform(1, 2);
  for (const Encoding encoding : kEncodings) {
    const HostMatrix weights = random.Matrix({encoding, 27, 160});
    Estimates expected(160, 27);
    for (size_t i = 0; i < expected.count; ++i) {
      for (size_t row = 0; row < 27; ++row) {
        expected(i, row) = Estimate(weights(row, i)) * diagonal(i, i);
      }
    }
    Rig rig(GetParam(), 160);
    EXPECT_TRUE(Matches(Multiply(rig, rig.Put(weights), diagonal), expected));
  }
}

TEST_P(MatMulSuite, RestoresEveryCodeUnderEveryScale) {
  Rig rig(GetParam(), 32);
  for (int scale = 0; scale < 255; ++scale) {
    HostMatrix weights = {{Encoding::kMxfp4, 16, 32},
                          std::vector<std::byte>(256),
                          std::vector(16, static_cast<std::byte>(scale))};
    for (size_t code = 0; code < 16; ++code)
      weights.values[code * 16] = static_cast<std::byte>(code);
    // The input keeps all products normal, so that only a subnormal weight gives zero.
    HostRows x(1, 32);
    x(0, 0) = scale < 127 ? 0x1p20f : 1;
    const HostRows out = Multiply(rig, rig.Put(weights), x);
    for (size_t code = 0; code < 16; ++code) {
      const bool is_flushed = std::abs(weights(code, 0)) < std::numeric_limits<float>::min();
      const double expected = is_flushed ? 0 : weights(code, 0) * x(0, 0);
      if (std::abs(expected) <= std::numeric_limits<float>::max()) {
        ASSERT_EQ(out(0, code), expected) << "code " << code << ", scale " << scale;
      } else {
        ASSERT_FALSE(std::isfinite(out(0, code))) << "code " << code << ", scale " << scale;
      }
    }
  }
}

TEST_P(MatMulSuite, PackedWeightsGiveTheBytesOfBf16) {
  for (const size_t cols : {32, 224, 7168}) {
    const HostMatrix bf16 = random.WithEscapes(131, cols);
    const HostMatrix packed = bf16.Packed();
    ASSERT_GT(packed.shape.escapes, cols / 2);
    Rig rig(GetParam(), cols);
    const WeightView bf16_view = rig.Put(bf16);
    const WeightView packed_view = rig.Put(packed);
    for (const size_t inputs : {1, 2, 3, 4, 5, 6, 7, 8, 9, 53}) {
      const HostRows x = random.Rows(inputs, cols);
      EXPECT_TRUE(SameBytes(Multiply(rig, packed_view, x), Multiply(rig, bf16_view, x)))
          << inputs << " rows of " << cols;
    }
  }
}

// From fewer escapes than any of K3's matrices has to more. They are the large weights here, so
// that no sum hides a lost one, and one in seven of the weights in their columns.
TEST_P(MatMulSuite, EscapesInWholeColumnsGiveTheBytesOfBf16) {
  constexpr size_t kRows = 53;
  constexpr size_t kCols = 6144;
  for (const size_t column_step : {1021, 101, 19}) {
    HostMatrix bf16 = {{Encoding::kBf16, kRows, kCols}, std::vector<std::byte>(2 * kRows * kCols)};
    for (size_t i = 0; i < kRows * kCols; ++i) {
      const bool escapes = i % kCols % column_step == 0 && random.Uniform(0, 7) < 1;
      bf16.SetBits(i, FloatToBf16(random.Uniform(-1, 1) * (escapes ? 1 : 0x1p-20f)));
    }
    const HostMatrix packed = bf16.Packed();
    ASSERT_GT(packed.shape.escapes, kRows * kCols / column_step / 10);
    Rig rig(GetParam(), kCols);
    const WeightView bf16_view = rig.Put(bf16);
    const WeightView packed_view = rig.Put(packed);
    for (const size_t inputs : {1, 2, 3, 8, 13}) {
      const HostRows x = random.Rows(inputs, kCols);
      EXPECT_TRUE(SameBytes(Multiply(rig, packed_view, x), Multiply(rig, bf16_view, x)))
          << inputs << " rows, with escapes in every column in " << column_step;
    }
  }
}

// A row for each pattern. Among weights of its own size it is a code, and among zeros an escape.
TEST_P(MatMulSuite, RestoresEveryPackedBitPattern) {
  constexpr size_t kPatterns = 1 << 16;
  HostRows diagonal(32, 32);
  for (size_t i = 0; i < 32; ++i) diagonal(i, i) = 1;
  for (const uint16_t kept_bits : {0xFF00, 0}) {
    HostMatrix bf16 = {{Encoding::kBf16, kPatterns, 32}, std::vector<std::byte>(kPatterns * 64)};
    for (size_t i = 0; i < kPatterns * 32; ++i) {
      const size_t pattern = i / 32;
      bf16.SetBits(i, i % 32 == pattern % 31 ? pattern : pattern & kept_bits);
    }
    const HostMatrix packed = bf16.Packed();
    EXPECT_EQ(packed.shape.escapes, kept_bits == 0 ? kPatterns / 128 * 120 : 0);
    Rig rig(GetParam(), 32);
    EXPECT_TRUE(SameBytes(Multiply(rig, rig.Put(packed), diagonal),
                          Multiply(rig, rig.Put(bf16), diagonal)));
  }
}

TEST_P(MatMulSuite, ANanReachesOnlyTheOutputsThatUseIt) {
  HostRows x = random.Rows(10, 96);
  x(4, 95) = kNan;
  HostMatrix bf16 = random.Matrix({Encoding::kBf16, 9, 96});
  bf16.values[400] = bf16.values[401] = std::byte{0xFF};
  ExpectMatch(bf16, x);
  ExpectMatch(bf16.Packed(), x);
  HostMatrix int8 = random.Matrix({Encoding::kInt8, 9, 96});
  std::memcpy(&int8.scales[5 * sizeof kNan], &kNan, sizeof kNan);
  ExpectMatch(int8, x);
  HostMatrix mxfp4 = random.Matrix({Encoding::kMxfp4, 9, 96});
  mxfp4.scales[7] = std::byte{255};
  ExpectMatch(mxfp4, x);
}

TEST_P(MatMulSuite, BytesDoNotDependOnOtherRowsOrThreads) {
  for (const Encoding encoding : kEncodings) {
    for (const auto& [inputs, shape] : {std::pair(300, MatrixShape{encoding, 101, 2336}),
                                        {2100, {encoding, 40, 96}},
                                        {40, {encoding, 50, 12288}}}) {
      const HostMatrix weights = random.Matrix(shape);
      const HostRows x = random.Rows(inputs, shape.cols);
      Rig rig(GetParam(), shape.cols, 5);
      const HostRows whole = Multiply(rig, rig.Put(weights), x);

      Rig alone(GetParam(), 2 * shape.cols, 1);
      const WeightView view = alone.Put(weights);
      ForUnevenPieces(x.count, [&](size_t first, size_t count) {
        EXPECT_TRUE(
            SameBytes(Multiply(alone, view, x.Slice(first, count)), whole.Slice(first, count)));
      });
    }
  }
}

RUN_ON_EVERY_BACKEND(MatMulSuite);

}  // namespace
}  // namespace deltafin
