// The accuracy of the arithmetic's elementary functions, against double precision.

#include <gtest/gtest.h>

#include <cmath>
#include <functional>
#include <numbers>

#include "compute/arithmetic/scalar.h"

namespace deltafin::scalar {
namespace {

struct Accuracy {
  const char* name;
  std::function<float(float)> function;
  std::function<double(double)> exact;
  float lowest, highest;
  double roundoffs;  // The greatest relative error, in units of 2^-24.
};

double ExactSigmoid(double x) { return 1 / (1 + std::exp(-x)); }
double ExactSoftplus(double x) { return std::fmax(x, 0) + std::log1p(std::exp(-std::abs(x))); }
double ExactSoftCap(double x, double cap) { return cap * std::tanh(x / cap); }
double GeluByErfc(double x) { return x * std::erfc(-x / std::numbers::sqrt2) / 2; }
double GeluByTanh(double x) {
  return x * ExactSigmoid(2 * std::sqrt(2 / std::numbers::pi) * (x + 0.044715 * x * x * x));
}

// Takes values evenly from the range, and evenly from its bit patterns.
double WorstRoundoffs(const Accuracy& accuracy) {
  double worst = 0;
  const auto check = [&](float x) {
    if (x < accuracy.lowest || x > accuracy.highest) return;
    const double exact = accuracy.exact(x);
    if (std::abs(exact) < 0x1p-100) return;  // Steps on the way to these are flushed.
    const double error = std::abs(accuracy.function(x) / exact - 1) * 0x1p24;
    worst = std::isnan(error) ? INFINITY : std::max(worst, error);
  };
  constexpr int kSteps = 20'011;
  for (int i = 0; i <= kSteps; ++i) {
    check(std::lerp(accuracy.lowest, accuracy.highest, static_cast<float>(i) / kSteps));
    const float magnitude = FromBits(0x00800000 + i * (0x7EFFFFFF / kSteps));
    check(magnitude);
    check(-magnitude);
  }
  return worst;
}

TEST(ElementaryFunctions, AreWithinTheirBounds) {
  // Where a function takes the exponential of a rounded value, that value's size multiplies the
  // error. Those functions have wider bounds, or a second one for their tails.
  const Accuracy accuracies[] = {
      {"Reciprocal", Reciprocal, [](double x) { return 1 / x; }, 0x1p-125f, 0x1p125f, 1.5},
      {"Reciprocal", Reciprocal, [](double x) { return 1 / x; }, -4, -1, 1.5},
      {"Divide", [](float x) { return Divide(3.7f, x); }, [](double x) { return 3.7f / x; }, 1e-30f,
       1e30f, 1.5},
      {"Divide", [](float x) { return Divide(x, -7); }, [](double x) { return x / -7; }, -1e30f,
       1e30f, 1.5},
      {"InverseSqrt", InverseSqrt, [](double x) { return 1 / std::sqrt(x); }, 0x1p-126f, 3e38f, 2},
      {"InverseRms", [](float x) { return InverseRms(x, 7168, 1e-5f); },
       [](double x) { return 1 / std::sqrt(x / 7168 + 1e-5f); }, 0, 1e37f, 2.5},
      {"Exponentiate", Exponentiate, [](double x) { return std::exp(x); }, -87, 88, 2},
      {"Sigmoid", Sigmoid, ExactSigmoid, -100, 100, 4},
      {"Silu", Silu, [](double x) { return x * ExactSigmoid(x); }, -100, 100, 4},
      {"HyperbolicTangent", HyperbolicTangent, [](double x) { return std::tanh(x); }, -20, 20, 4},
      {"SoftCap", [](float x) { return SoftCap(x, 25); },
       [](double x) { return ExactSoftCap(x, 25); }, -300, 300, 5},
      {"Situ", [](float x) { return Situ(x, 3 - x, 4, 25); },
       [](double x) {
         return ExactSoftCap(x, 4) * ExactSigmoid(x) * ExactSoftCap(static_cast<float>(3 - x), 25);
       },
       -60, 60, 8},
      {"Softplus", Softplus, ExactSoftplus, -100, 100, 5},
      {"ExactGelu", ExactGelu, GeluByErfc, -2, 20, 10},
      {"ExactGelu's tail", ExactGelu, GeluByErfc, -14, -2, 80},
      {"TanhGelu", TanhGelu, GeluByTanh, -2, 20, 10},
      {"TanhGelu's tail", TanhGelu, GeluByTanh, -14, -2, 200},
      {"BoundedDecay", [](float x) { return BoundedDecay(x, 2, -5); },
       [](double x) { return std::exp(-5 * ExactSigmoid(2 * x)); }, -30, 30, 16},
      {"UnboundedDecay", [](float x) { return UnboundedDecay(x, 2); },
       [](double x) { return std::exp(-2 * ExactSoftplus(x)); }, -30, 3, 10},
  };
  for (const Accuracy& accuracy : accuracies) {
    EXPECT_LE(WorstRoundoffs(accuracy), accuracy.roundoffs) << accuracy.name;
    EXPECT_TRUE(std::isnan(accuracy.function(NAN))) << accuracy.name;
  }
}

TEST(ElementaryFunctions, ReachTheirLimits) {
  EXPECT_EQ(Exponentiate(0), 1);
  EXPECT_EQ(Exponentiate(-87.1f), 0);
  EXPECT_EQ(Exponentiate(-INFINITY), 0);
  EXPECT_EQ(Exponentiate(INFINITY), Exponentiate(88));
  EXPECT_EQ(Sigmoid(-INFINITY), 0);
  EXPECT_EQ(Sigmoid(INFINITY), 1);
  EXPECT_EQ(HyperbolicTangent(-INFINITY), -1);
  EXPECT_EQ(BitsOf(HyperbolicTangent(-0.0f)), BitsOf(-0.0f));
  EXPECT_EQ(Softplus(-INFINITY), 0);
  EXPECT_EQ(Softplus(1e30f), 1e30f);
  for (const auto gelu : {ExactGelu, TanhGelu}) {
    EXPECT_EQ(gelu(1e30f), 1e30f);
    EXPECT_EQ(gelu(-1e30f), 0);
  }
}

}  // namespace
}  // namespace deltafin::scalar
