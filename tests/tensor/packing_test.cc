#include "tensor/packing.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <cstring>
#include <numeric>
#include <vector>

#include "base/random.h"
#include "format/schema.h"
#include "support/errors.h"
#include "tensor/bf16.h"

namespace deltafin {
namespace {

using ByteList = std::vector<std::byte>;
using Weights = std::vector<uint16_t>;

constexpr uint16_t kOne = 0x3F80;

struct Encoded {
  Encoded(const MatrixShape& form, std::byte fill)
      : shape(form), values(form.value_bytes(), fill), scales(form.scale_bytes(), fill) {}

  MatrixShape shape;
  ByteList values;
  ByteList scales;
};

std::span<const std::byte> AsBytes(const Weights& weights) {
  return std::as_bytes(std::span(weights));
}

Encoded Packed(const Weights& weights, const MatrixShape& shape, std::byte fill = {}) {
  Encoded packed(shape, fill);
  EXPECT_TRUE(Pack(AsBytes(weights), shape, packed.values, packed.scales));
  return packed;
}

Encoded Packed(const Weights& weights, size_t cols) {
  return Packed(weights, PackedShape(AsBytes(weights), weights.size() / cols, cols));
}

Weights Unpacked(const Encoded& packed) {
  Weights weights(packed.shape.rows * packed.shape.cols, 0xBAD);
  Unpack(packed.shape, packed.values, packed.scales, std::as_writable_bytes(std::span(weights)));
  return weights;
}

Weights BellShaped(RandomStream& random, size_t count) {
  Weights weights(count);
  for (uint16_t& weight : weights) {
    const double sum = random.NextUniform() + random.NextUniform() + random.NextUniform();
    weight = FloatToBf16(static_cast<float>(sum - 1.5) / 32);
  }
  return weights;
}

TEST(Packing, FollowsTheDocumentedLayout) {
  Weights weights(64, kOne);  // Level 63, so the base is 56.
  weights[32 + 1] = 0xB912;
  weights[32 + 17] = 0x3A34;
  weights[32 + 26] = 0x8056;
  const Encoded packed = Packed(weights, 32);

  Weights words(48, 0x8080);
  std::fill_n(&words[16], 8, 0x7777);
  std::fill_n(&words[24 + 16], 8, 0x7777);
  words[24 + 1] = 0x3412;
  words[24 + 10] = 0x5680;
  words[24 + 16 + 1] = 0x7279;
  words[24 + 16 + 2] = 0x0777;
  EXPECT_TRUE(std::ranges::equal(packed.values, AsBytes(words)));
  const uint32_t side[] = {0, 56, 0, 56 | 1 << 8, 0x80 | 26 << 8};
  EXPECT_TRUE(std::ranges::equal(packed.scales, std::as_bytes(std::span(side))));
}

TEST(Packing, EveryBitPatternSurvivesAmongAnyOthers) {
  Weights weights(1 << 16);
  std::iota(weights.begin(), weights.end(), 0);
  for (const size_t cols : {32, 2048, 4096, 1 << 16}) {
    EXPECT_EQ(Unpacked(Packed(weights, cols)), weights) << cols << " columns, in order";
  }
  std::ranges::sort(weights, {}, [](uint16_t bits) { return MixBits(bits); });
  for (const size_t cols : {32, 2048, 1 << 16}) {
    EXPECT_EQ(Unpacked(Packed(weights, cols)), weights) << cols << " columns, shuffled";
  }
}

TEST(Packing, SpecialValuesSurviveAtOddSizes) {
  constexpr uint16_t kSpecial[] = {0, 0x8000, 1, 0x807F, 0x7F7F, 0x7F80, 0xFF80, 0x7FC0, 0xFFFF};
  for (uint64_t seed = 0; seed < 200; ++seed) {
    RandomStream random(seed, 0);
    const size_t rows = 1 + random.NextBits() % 19;
    const size_t cols = kWidthStep * (1 + random.NextBits() % 13);
    Weights weights = BellShaped(random, rows * cols);
    for (size_t left = random.NextBits() % (2 << (seed % 13)); left > 0; --left) {
      const uint64_t bits = random.NextBits();
      weights[random.NextBits() % weights.size()] =
          seed % 2 == 0 ? kSpecial[bits % std::size(kSpecial)] : static_cast<uint16_t>(bits);
    }
    ASSERT_EQ(Unpacked(Packed(weights, cols)), weights) << "seed " << seed;
  }
}

TEST(Packing, AnOutlierCostsOneEscapeAndAZeroRowNone) {
  Weights weights(2 * 64, 0);
  std::fill_n(weights.begin(), 64, kOne);
  weights[5] = 0x7F80;
  EXPECT_EQ(PackedShape(AsBytes(weights), 2, 64).escapes, 1);
}

TEST(Packing, RefusesAShapeWithOneEscapeTooFew) {
  RandomStream random(1, 0);
  Weights weights = BellShaped(random, 7 * 96);
  weights[3] = weights.back() = 0;
  MatrixShape shape = PackedShape(AsBytes(weights), 7, 96);
  --shape.escapes;
  Encoded packed(shape, {});
  EXPECT_FALSE(Pack(AsBytes(weights), shape, packed.values, packed.scales));
}

TEST(Packing, TheTypicalShapeHasSpareRoomThatIsWrittenToo) {
  RandomStream random(2, 0);
  const Weights weights = BellShaped(random, 67 * 3584);
  const MatrixShape shape = TypicalPackedShape(67, 3584);
  ASSERT_LT(PackedShape(AsBytes(weights), 67, 3584).escapes, shape.escapes);
  const Encoded packed = Packed(weights, shape, std::byte{0xFF});
  const Encoded again = Packed(weights, shape, std::byte{0});
  EXPECT_EQ(packed.values, again.values);
  EXPECT_EQ(packed.scales, again.scales);
  EXPECT_EQ(Unpacked(packed), weights);
}

TEST(Packing, SideDataThatPointsOutsideTheMatrixIsAnError) {
  Weights weights(2 * 32, kOne);
  weights.back() = 0;
  // The second row's first escape, base and count, and the escape's column.
  for (const size_t byte : {8, 12, 13, 17}) {
    Encoded packed = Packed(weights, 32);
    packed.scales[byte] = std::byte{121};
    EXPECT_TRUE(FailsWith(ErrorKind::kCorrupt, {"row 1", "doctor"}, [&] { Unpacked(packed); }));
  }
}

Encoded Rounded(const Weights& weights, size_t cols) {
  Encoded rounded({Encoding::kInt8, weights.size() / cols, cols}, std::byte{0xA5});
  RoundToInt8(AsBytes(weights), rounded.shape, rounded.values, rounded.scales);
  return rounded;
}

float ScaleOf(const Encoded& rounded, size_t row) {
  float scale = 0;
  std::memcpy(&scale, &rounded.scales[row * sizeof scale], sizeof scale);
  return scale;
}

TEST(Int8, RoundsToTheNearestStepWhateverTheLargestWeight) {
  RandomStream random(3, 0);
  for (uint16_t largest = 1; largest < 0x7F80; ++largest) {
    Weights weights(32);
    for (uint16_t& weight : weights) {
      const uint64_t bits = random.NextBits();
      weight = (largest - std::min<uint16_t>(largest, bits % 1024)) | (bits & 0x8000);
    }
    weights[largest % 32] = largest;
    const Encoded rounded = Rounded(weights, 32);
    ASSERT_EQ(rounded.values[largest % 32], std::byte{127}) << largest;
    for (size_t i = 0; i < weights.size(); ++i) {
      const double steps = double{Bf16ToFloat(weights[i])} / ScaleOf(rounded, 0);
      // The division is rounded to F32, where a number below 128 is within 2^-18.
      ASSERT_NEAR(static_cast<int8_t>(rounded.values[i]), steps, 0.5 + 0x1p-18) << largest;
    }
  }
}

TEST(Int8, ZerosStayZeroAndWhatIsNotFiniteStaysSo) {
  Weights weights(4 * 32, kOne);
  std::fill_n(weights.begin(), 32, 0x8000);
  weights[40] = 0xFF80;
  weights[70] = 0x7FC1;
  const Encoded rounded = Rounded(weights, 32);
  EXPECT_EQ(ScaleOf(rounded, 0), 0);
  EXPECT_TRUE(std::isnan(ScaleOf(rounded, 1)));
  EXPECT_TRUE(std::isnan(ScaleOf(rounded, 2)));
  EXPECT_EQ(ScaleOf(rounded, 3), 1.f / 127);
  EXPECT_EQ(std::ranges::count(rounded.values, std::byte{0}), 3 * 32);
}

}  // namespace
}  // namespace deltafin
