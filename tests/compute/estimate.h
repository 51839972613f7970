#pragma once

// Double-precision arithmetic that also tracks how far F32 arithmetic may stray from it, so that a
// test's tolerance follows from the computation and its inputs. Roundings count as independent.

#include <cmath>
#include <cstddef>

namespace deltafin {

inline constexpr double kRoundoff = 0x1p-24;

constexpr double Square(double x) { return x * x; }

struct Estimate {
  double value = 0;
  double variance = 0;

  Estimate() = default;
  Estimate(double exact) : value(exact) {}
  // The result of a step that inherits a variance, and is itself good to so many roundoffs.
  Estimate(double result, double inherited, double roundoffs)
      : value(result), variance(inherited + Square(roundoffs * kRoundoff * result) + kUnderflow) {}

  double tolerance() const { return 4 * std::sqrt(variance); }

  // Results around the smallest normal F32 may be flushed to zero.
  static constexpr double kUnderflow = Square(0x1p-126);
};

inline Estimate operator+(Estimate a, Estimate b) {
  return {a.value + b.value, a.variance + b.variance, 1};
}
inline Estimate operator-(Estimate a, Estimate b) {
  return {a.value - b.value, a.variance + b.variance, 1};
}
inline Estimate operator*(Estimate a, Estimate b) {
  return {a.value * b.value, Square(b.value) * a.variance + Square(a.value) * b.variance, 1};
}
inline Estimate operator/(Estimate a, Estimate b) {
  const double quotient = a.value / b.value;
  return {quotient, (a.variance + Square(quotient) * b.variance) / Square(b.value), 1};
}

// A library function with that result and slope at x, good to two units in the last place.
inline Estimate Applied(Estimate x, double result, double slope) {
  return {result, Square(slope) * x.variance, 4};
}
inline Estimate Sqrt(Estimate x) {
  return Applied(x, std::sqrt(x.value), 0.5 / std::sqrt(x.value));
}
inline Estimate Exp(Estimate x) { return Applied(x, std::exp(x.value), std::exp(x.value)); }
inline Estimate Tanh(Estimate x) {
  return Applied(x, std::tanh(x.value), 1 - Square(std::tanh(x.value)));
}
inline Estimate Sigmoid(Estimate x) {
  const double result = 1 / (1 + std::exp(-x.value));
  return Applied(x, result, result * (1 - result));
}
inline Estimate Softplus(Estimate x) {
  const double result = std::fmax(x.value, 0) + std::log1p(std::exp(-std::abs(x.value)));
  return Applied(x, result, Sigmoid(x).value);
}

// The sum of term(i) below `count`, in any order. No partial sum exceeds the sum of the magnitudes,
// and each is rounded once.
template <typename Term>
Estimate Sum(size_t count, const Term& term) {
  double sum = 0;
  double magnitudes = 0;
  double variance = 0;
  for (size_t i = 0; i < count; ++i) {
    const Estimate next = term(i);
    sum += next.value;
    magnitudes += std::abs(next.value);
    variance += next.variance;
  }
  return {sum, variance + count * Square(kRoundoff * magnitudes) / 3, 0};
}

}  // namespace deltafin
