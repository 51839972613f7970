#include "weights/spine/recode.h"

#include <gtest/gtest.h>

#include <cstring>

#include "base/random.h"
#include "tensor/bf16.h"
#include "tensor/packing.h"

namespace deltafin {
namespace {

using Bytes = std::vector<std::byte>;

// Several tasks' worth, with a short last one.
constexpr MatrixShape kBf16 = {Encoding::kBf16, 1003, 1056};

Bytes WeightsWithSomeZeros() {
  RandomStream random(1, 0);
  Bytes bytes(kBf16.bytes());
  for (size_t i = 0; i < bytes.size(); i += 2) {
    if (random.NextBits() % 300 == 0) continue;
    const uint16_t bits = FloatToBf16(static_cast<float>(random.NextUniform() - 0.5));
    std::memcpy(&bytes[i], &bits, sizeof bits);
  }
  return bytes;
}

class Recoding : public testing::Test {
 protected:
  Bytes Recoded(const MatrixShape& from, const Bytes& weights, const MatrixShape& to) {
    Bytes result(to.bytes(), std::byte{0xEE});
    overflow = Recode(pool, {from, weights.data(), weights.data() + from.value_bytes()},
                      {to, 0, to.value_bytes()}, result.data());
    return result;
  }

  ThreadPool pool{3};
  const Bytes bf16 = WeightsWithSomeZeros();
  const MatrixShape packed = PackedShape(bf16, kBf16.rows, kBf16.cols);
  std::optional<size_t> overflow;
};

TEST_F(Recoding, ThreadsPackWhatOneCallDoesAndRestoreIt) {
  MatrixShape roomy = packed;
  roomy.escapes += 5;
  Bytes expected(roomy.bytes());
  ASSERT_TRUE(Pack(bf16, roomy, std::span(expected).first(roomy.value_bytes()),
                   std::span(expected).last(roomy.scale_bytes())));
  EXPECT_TRUE(Recoded(kBf16, bf16, roomy) == expected);
  EXPECT_FALSE(overflow);
  EXPECT_TRUE(Recoded(roomy, expected, kBf16) == bf16);
}

TEST_F(Recoding, TooLittleRoomGivesTheNumberOfEscapes) {
  MatrixShape tight = packed;
  --tight.escapes;
  EXPECT_TRUE(Recoded(kBf16, bf16, tight) == Bytes(tight.bytes(), std::byte{0xEE}));
  EXPECT_EQ(overflow, packed.escapes);
}

TEST_F(Recoding, RoundsAlikeFromEitherEncoding) {
  constexpr MatrixShape kInt8 = {Encoding::kInt8, kBf16.rows, kBf16.cols};
  Bytes expected(kInt8.bytes());
  RoundToInt8(bf16, kInt8, std::span(expected).first(kInt8.value_bytes()),
              std::span(expected).last(kInt8.scale_bytes()));
  EXPECT_TRUE(Recoded(kBf16, bf16, kInt8) == expected);
  EXPECT_TRUE(Recoded(packed, Recoded(kBf16, bf16, packed), kInt8) == expected);
}

}  // namespace
}  // namespace deltafin
