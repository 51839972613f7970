#include "base/portable_math.h"

#include <array>
#include <bit>
#include <cfloat>
#include <cmath>
#include <cstdint>
#include <limits>
#include <numbers>

namespace deltafin::portable {
namespace {

static_assert(FLT_EVAL_METHOD == 0, "wider intermediate results would change the bits");

constexpr double kInfinity = std::numeric_limits<double>::infinity();
constexpr int kFractionBits = 52;
constexpr int kExponentBias = 1023;

// Each constant is the sum of its parts. All but the last are short, so that their products with a
// count of periods are exact.
constexpr std::array kLn2Parts = {0x1.62e42ffp-1, -0x1.718432a1b0e26p-35};
constexpr std::array kHalfPiParts = {0x1.921fb58p+0, -0x1.dde974p-27, 0x1.1a62633145c07p-54};

// Rounds to the nearest whole number, for magnitudes below 2^51.
double RoundToWhole(double x) {
  constexpr double kShift = 0x1.8p52;
  return x + kShift - kShift;
}

double PowerOfTwo(int64_t exponent) {
  return std::bit_cast<double>(static_cast<uint64_t>(exponent + kExponentBias) << kFractionBits);
}

// Exp takes steps of 2^(1 / kExpSteps). Each entry is 2^(step / kExpSteps) - 1, by Taylor's series,
// for steps from -kExpSteps / 2.
constexpr int kExpStepBits = 6;
constexpr int kExpSteps = 1 << kExpStepBits;
constexpr std::array<double, kExpSteps> kExpExcesses = [] {
  std::array<double, kExpSteps> excesses{};
  for (int index = 0; index < kExpSteps; ++index) {
    const double x = (static_cast<double>(index) / kExpSteps - 0.5) * std::numbers::ln2;
    for (int term = 16; term > 0; --term) excesses[index] = x / term * (1 + excesses[index]);
  }
  return excesses;
}();

// 1 - square / (n (n + 1)) * (1 - square / ((n + 2) (n + 3)) * ...), from n = kFirst. This is the
// tail of the cosine's series for odd n, and of the sine's for even n.
template <int kFirst>
double AlternatingTail(double square) {
  if constexpr (kFirst > 17) {
    return 1;
  } else {
    return 1 - square * (1.0 / (kFirst * (kFirst + 1))) * AlternatingTail<kFirst + 2>(square);
  }
}

}  // namespace

double Exp(double x) {
  if (!(x >= -708)) return std::isnan(x) ? x : 0;
  if (x > 710) return kInfinity;
  const double steps = RoundToWhole(x * (kExpSteps / std::numbers::ln2));
  const double rest = x - steps * (kLn2Parts[0] / kExpSteps) - steps * (kLn2Parts[1] / kExpSteps);
  const double square = rest * rest;
  const double small =
      rest + square * ((1.0 / 2 + rest * (1.0 / 6)) + square * (1.0 / 24 + rest * (1.0 / 120)));

  const int64_t index = static_cast<int64_t>(steps) + kExpSteps / 2;
  const double excess = kExpExcesses[index & (kExpSteps - 1)];
  const double fraction = 1 + (excess + (small + excess * small));
  // The whole power may be 2^1024, which no double holds.
  return (fraction + fraction) * PowerOfTwo((index >> kExpStepBits) - 1);
}

double Log(double x) {
  if (!(x > 0)) return x == 0 ? -kInfinity : std::numeric_limits<double>::quiet_NaN();
  if (x == kInfinity) return x;
  int exponent = 0;
  double fraction = std::frexp(x, &exponent);
  if (fraction < std::numbers::sqrt2 / 2) {
    fraction *= 2;
    --exponent;
  }
  // log(1 + f) = 2 atanh(s) = f - s (f - 2 s^2 / 3 - 2 s^4 / 5 - ...), for s = f / (2 + f).
  const double f = fraction - 1;
  const double s = f / (2 + f);
  double series = 0;
  for (int odd = 21; odd > 1; odd -= 2) series = s * s * (2.0 / odd + series);
  return exponent * kLn2Parts[0] + (f - (s * (f - series) - exponent * kLn2Parts[1]));
}

CosSin CosSinOf(double radians) {
  if (!std::isfinite(radians))
    return {std::numeric_limits<double>::quiet_NaN(), std::numeric_limits<double>::quiet_NaN()};
  // A remainder is exact, so every library gives the same.
  if (std::abs(radians) > 0x1p27) radians = std::fmod(radians, 2 * std::numbers::pi);
  const double quarters = RoundToWhole(radians * (2 / std::numbers::pi));
  double rest = radians;
  for (const double part : kHalfPiParts) rest -= quarters * part;

  const double square = rest * rest;
  const double cosine = AlternatingTail<1>(square);
  const double sine = rest - rest * (square / 6) * AlternatingTail<4>(square);
  switch (static_cast<int64_t>(quarters) & 3) {
    case 0:
      return {cosine, sine};
    case 1:
      return {-sine, cosine};
    case 2:
      return {-cosine, -sine};
    default:
      return {sine, -cosine};
  }
}

}  // namespace deltafin::portable
