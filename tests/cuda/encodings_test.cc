// The spine's smaller encodings, on matrices tall enough to reach every tiling of a product.

#include <bit>
#include <cstdint>
#include <cstring>

#include "compute/rig.h"
#include "compute/twins.h"
#include "cuda/gpu.h"
#include "format/packing.h"

namespace deltafin {
namespace {

constexpr size_t kOutputs = 8203;
constexpr size_t kInputs = 150;
constexpr size_t kWidths[] = {32, 224, 512, 1184};

HostRows Multiply(Rig& rig, const WeightView& weights, Rows x) {
  const Rows out = rig.Poisoned(x.count, weights.shape.rows, Rig::Layout::kUnaligned);
  rig->MatMul(weights, x, out);
  return rig.Get(out);
}

void ExpectEveryTilingToGive(Rig& rig, const WeightView& weights, Rows x, const HostRows& whole) {
  EXPECT_TRUE(SameBytes(Multiply(rig, weights, x), whole)) << "all rows of " << x.width;
  for (const size_t count : {1, 2, 8, 9, 32, 33}) {
    EXPECT_TRUE(SameBytes(Multiply(rig, weights, x.Slice(count, count)), whole.Slice(count, count)))
        << count << " rows of " << x.width;
  }
}

HostMatrix Blank(const MatrixShape& shape) {
  return {shape, std::vector<std::byte>(shape.value_bytes()),
          std::vector<std::byte>(shape.scale_bytes())};
}

void SetBf16(HostMatrix& matrix, size_t index, float value) {
  const auto bits = static_cast<uint16_t>(std::bit_cast<uint32_t>(value) >> 16);
  std::memcpy(&matrix.values[index * sizeof(bits)], &bits, sizeof(bits));
}

HostMatrix PackedCopy(const HostMatrix& plain) {
  HostMatrix packed = Blank(PackedShape(plain.values, plain.shape.rows, plain.shape.cols));
  EXPECT_TRUE(Pack(plain.values, packed.shape, packed.values, packed.scales));
  return packed;
}

// With one input in each row, no sum hides a wrong weight. In order, the patterns need every base
// and no escape; scattered, most of them escape.
TEST(CudaEncodings, PackedRestoresEveryBitPattern) {
  constexpr size_t kPatterns = 1 << 16;
  constexpr size_t kCols = 32;
  HostRows diagonal(kCols, kCols);
  for (size_t i = 0; i < kCols; ++i) diagonal(i, i) = 1;
  for (const size_t step : {1, 40503}) {
    HostMatrix plain = Blank({Encoding::kBf16, kPatterns / kCols, kCols});
    for (size_t i = 0; i < kPatterns; ++i) {
      SetBf16(plain, i, std::bit_cast<float>(static_cast<uint32_t>(i * step << 16)));
    }
    Rig rig(Gpu(), kCols);
    const Rows x = rig.Put(diagonal);
    EXPECT_TRUE(
        SameBytes(Multiply(rig, rig.Put(PackedCopy(plain)), x), Multiply(rig, rig.Put(plain), x)));
  }
}

TEST(CudaEncodings, PackedGivesTheBytesOfBf16InEveryTiling) {
  RandomData random;
  for (const size_t cols : kWidths) {
    // Rows range from no escapes to one weight in three. Each is large, so a lost one would show.
    HostMatrix plain = random.Matrix({Encoding::kBf16, kOutputs, cols});
    for (size_t i = 0; i < kOutputs * cols; ++i) {
      constexpr float kShares[] = {0, 0.001f, 0.01f, 0.05f, 0.33f};
      if (random.Uniform(0, 1) < kShares[i / cols % std::size(kShares)]) {
        SetBf16(plain, i, random.Uniform(-1e7f, 1e7f));
      }
    }
    const HostMatrix packed = PackedCopy(plain);
    ASSERT_GT(packed.shape.escapes, kOutputs * cols / 50);

    Rig rig(Gpu(), cols);
    const Rows x = rig.Put(random.Rows(kInputs, cols));
    ExpectEveryTilingToGive(rig, rig.Put(packed), x, Multiply(rig, rig.Put(plain), x));
  }
}

TEST(CudaEncodings, Int8MatchesItsTwinWithTheSameBytesInEveryTiling) {
  RandomData random;
  for (const size_t cols : kWidths) {
    // Under a scale that is a power of two, BF16 holds the same weights.
    HostMatrix int8 = Blank({Encoding::kInt8, kOutputs, cols});
    HostMatrix plain = Blank({Encoding::kBf16, kOutputs, cols});
    for (size_t row = 0; row < kOutputs; ++row) {
      const float scale = 1.0f / static_cast<float>(1 << row % 11);
      std::memcpy(&int8.scales[row * sizeof(scale)], &scale, sizeof(scale));
      for (size_t i = row * cols; i < (row + 1) * cols; ++i) {
        const int value = static_cast<int>(random.Uniform(-127.9f, 127.9f));
        int8.values[i] = static_cast<std::byte>(value);
        SetBf16(plain, i, static_cast<float>(value) * scale);
      }
    }
    Rig rig(Gpu(), cols);
    const WeightView view = rig.Put(int8);
    const HostRows values = random.Rows(kInputs, cols);
    const Rows x = rig.Put(values);
    const HostRows whole = Multiply(rig, view, x);
    EXPECT_TRUE(Matches(whole.Slice(0, 1), twin::MatMul(plain, values.Slice(0, 1))));
    ExpectEveryTilingToGive(rig, view, x, whole);
  }
}

}  // namespace
}  // namespace deltafin
