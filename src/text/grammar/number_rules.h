#pragma once

#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

namespace deltafin::text::grammar {

inline constexpr int kWholeDigits = 20;  // Enough for any 64-bit integer.
inline constexpr int kFractionDigits = 17;

// A decimal in units of its last fraction digit, so that bounds and multiples are exact.
using Fixed = __int128;

constexpr Fixed PowerOfTen(int exponent) {
  Fixed power = 1;
  for (int i = 0; i < exponent; ++i) power *= 10;
  return power;
}

inline constexpr Fixed kFixedOne = PowerOfTen(kFractionDigits);
inline constexpr Fixed kLargestFixed = PowerOfTen(kWholeDigits + kFractionDigits) - 1;

// The Fixed values just below and above a number. If it is too large, kLargestFixed and one more.
struct Rounded {
  Fixed down;
  Fixed up;

  bool exact() const { return down == up; }
  bool operator==(const Rounded&) const = default;
};

// `text` is a JSON number.
Rounded RoundToFixed(std::string_view text);

// The numbers that a schema allows.
class NumberRule {
 public:
  NumberRule() : NumberRule(false) {}
  // An integer is written without fraction or exponent.
  explicit NumberRule(bool integer) : integer_(integer), step_(integer ? kFixedOne : 1) {}

  // Each of these four narrows the rule.
  void AtLeast(Rounded bound, bool exclusive);
  void AtMost(Rounded bound, bool exclusive);
  void MultipleOf(Fixed step);
  void OneOf(std::vector<Fixed> values);  // Must come last.

  bool AllowsAnyIn(Fixed lowest, Fixed highest) const;
  bool satisfiable() const { return AllowsAnyIn(lowest_, highest_); }
  bool integer() const { return integer_; }
  bool allows_all() const { return !integer_ && !narrowed_; }

 private:
  Fixed Margin(Fixed bound) const;

  bool integer_;
  bool narrowed_ = false;
  Fixed step_;
  Fixed lowest_ = -kLargestFixed;
  Fixed highest_ = kLargestFixed;
  std::optional<std::vector<Fixed>> values_;  // Sorted.
};

// Reads a JSON number. Every call must be given the same rule.
class NumberScanner {
 public:
  // Returns false if no allowed number continues with `byte`. The scanner is then unusable.
  bool Push(char byte, const NumberRule& rule);
  bool CanEnd(const NumberRule& rule) const;

  size_t Hash() const { return magnitude_ + exponent_ + digits_; }
  bool operator==(const NumberScanner&) const = default;

 private:
  enum class Part : uint8_t { kWhole, kFraction, kExponentSign, kExponent };

  bool Read(char byte, const NumberRule& rule);
  bool ReadDigit(int digit, const NumberRule& rule);
  bool CanFinish(const NumberRule& rule) const;
  bool AllowsMagnitudeIn(Fixed lowest, Fixed highest, const NumberRule& rule) const;

  Fixed magnitude_ = 0;
  int16_t exponent_ = 0;
  uint8_t digits_ = 0;  // The digits read in `part_`.
  Part part_ = Part::kWhole;
  bool negative_ = false;
  bool negative_exponent_ = false;
};

}  // namespace deltafin::text::grammar
