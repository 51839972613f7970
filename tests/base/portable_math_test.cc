#include "base/portable_math.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>

#include "base/random.h"

namespace deltafin::portable {
namespace {

constexpr int kDraws = 100'000;
constexpr double kEndless = std::numeric_limits<double>::infinity();
constexpr double kNoNumber = std::numeric_limits<double>::quiet_NaN();

double Between(RandomStream& random, double least, double most) {
  return least + (most - least) * random.NextUniform();
}

// Of any size from 2^-`octaves` to 2^`octaves`.
double Positive(RandomStream& random, int octaves) {
  const int exponent = static_cast<int>(random.NextBits() % (2 * octaves)) - octaves;
  return std::ldexp(Between(random, 1, 2), exponent);
}

double UnitsApart(double found, long double exact) {
  return static_cast<double>(std::abs(found - exact) / std::ldexp(1.0L, std::ilogb(exact) - 52));
}

TEST(PortableMath, ExpIsWithinTwoUnitsOfLibms) {
  RandomStream random(1, 0);
  for (int draw = 0; draw < kDraws; ++draw) {
    const double x = draw % 2 == 0 ? Between(random, -708, 709.78) : Between(random, -1, 1);
    ASSERT_LE(UnitsApart(Exp(x), std::exp(static_cast<long double>(x))), 2) << x;
  }
}

TEST(PortableMath, LogIsWithinTwoUnitsOfLibms) {
  RandomStream random(2, 0);
  for (int draw = 0; draw < kDraws; ++draw) {
    const double x = draw % 2 == 0 ? Positive(random, 1023) : 1 + Positive(random, 26) * 0x1p-25;
    for (const double each : {x, 1 / x})
      ASSERT_LE(UnitsApart(Log(each), std::log(static_cast<long double>(each))), 2) << each;
  }
}

TEST(PortableMath, PowIsWithinItsBound) {
  RandomStream random(3, 0);
  for (int draw = 0; draw < kDraws; ++draw) {
    const double base = Positive(random, 30);
    const double exponent = Between(random, -2, 2);
    const long double exact = std::pow(static_cast<long double>(base), exponent);
    ASSERT_LE(UnitsApart(Pow(base, exponent), exact), 2 + 4 * std::abs(std::log(exact)))
        << base << " " << exponent;
  }
}

TEST(PortableMath, CosAndSinAreAccurateAtEveryPositionOfAContext) {
  const auto error_at = [](double angle) {
    const CosSin found = CosSinOf(angle);
    return std::max(std::abs(found.cos - std::cos(static_cast<long double>(angle))),
                    std::abs(found.sin - std::sin(static_cast<long double>(angle))));
  };
  for (int position = 0; position <= 1 << 20; ++position)
    ASSERT_LE(error_at(position), 0x1p-52) << position;
  RandomStream random(4, 0);
  for (int draw = 0; draw < kDraws; ++draw) {
    const double angle = Positive(random, 27) * (draw % 2 == 0 ? 1 : -1);
    ASSERT_LE(error_at(angle), 0x1p-52) << angle;
  }
  for (const double angle : {0x1.1p27, -1e9, 1e12})
    EXPECT_LE(error_at(angle), std::abs(angle) * 0x1p-53) << angle;
  EXPECT_LE(std::abs(CosSinOf(1e300).sin), 1);
}

TEST(PortableMath, TheEdgesAreDefined) {
  EXPECT_EQ(Exp(0), 1);
  for (const double x : {-708.01, -1e300, -kEndless}) EXPECT_EQ(Exp(x), 0) << x;
  for (const double x : {709.79, 710.0, 1e300, kEndless}) EXPECT_EQ(Exp(x), kEndless) << x;
  EXPECT_TRUE(std::isnormal(Exp(-708)));
  EXPECT_EQ(Log(1), 0);
  EXPECT_EQ(Log(0), -kEndless);
  EXPECT_EQ(Log(kEndless), kEndless);
  EXPECT_DOUBLE_EQ(Log(0x1p-1074), std::log(0x1p-1074));
  EXPECT_EQ(Pow(10'000, 0), 1);
  EXPECT_EQ(CosSinOf(0).cos, 1);
  EXPECT_EQ(CosSinOf(0).sin, 0);
  for (const double result :
       {Exp(kNoNumber), Log(kNoNumber), Log(-1), CosSinOf(kNoNumber).cos, CosSinOf(kEndless).sin})
    EXPECT_TRUE(std::isnan(result));
}

// If a change alters these hashes, raise kArithmeticVersion.
TEST(PortableMath, TheBitsArePinned) {
  const auto hash_of = [](const auto& draw_result) {
    RandomStream random(5, 0);
    uint64_t hash = 0;
    for (int draw = 0; draw < kDraws; ++draw)
      hash = MixBits(hash + std::bit_cast<uint64_t>(draw_result(random)));
    return fmt::format("{:016x}", hash);
  };
  EXPECT_EQ(hash_of([](RandomStream& random) { return Exp(Between(random, -720, 720)); }),
            "83547f4916b9bdb5");
  EXPECT_EQ(hash_of([](RandomStream& random) { return Log(Positive(random, 40)); }),
            "3929ce7fdd9ad5e6");
  EXPECT_EQ(hash_of([](RandomStream& random) { return Pow(5e4, Between(random, -1, 0)); }),
            "54b04a958a41d68e");
  EXPECT_EQ(hash_of([](RandomStream& random) { return CosSinOf(Positive(random, 32)).cos; }),
            "d32b0a0dd5bfa993");
  EXPECT_EQ(hash_of([](RandomStream& random) { return CosSinOf(Positive(random, 32)).sin; }),
            "955ef362ae9435aa");
}

}  // namespace
}  // namespace deltafin::portable
