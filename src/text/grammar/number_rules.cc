#include "text/grammar/number_rules.h"

#include <algorithm>
#include <utility>

namespace deltafin::text::grammar {
namespace {

constexpr int kAllDigits = kWholeDigits + kFractionDigits;
constexpr int kMaxExponent = 308 - kWholeDigits;  // Keeps every number a finite double.

int64_t ReadExponent(std::string_view text) {
  constexpr int64_t kBeyondAnyText = int64_t{1} << 48;
  int64_t value = 0;
  for (const char c : text) {
    if (c >= '0' && c <= '9') value = std::min(value * 10 + (c - '0'), kBeyondAnyText);
  }
  return text.find('-') == std::string_view::npos ? value : -value;
}

}  // namespace

Rounded RoundToFixed(std::string_view text) {
  if (text.starts_with('-')) {
    const Rounded opposite = RoundToFixed(text.substr(1));
    return {-opposite.up, -opposite.down};
  }
  const std::string_view digits = text.substr(0, text.find_first_of("eE"));
  const int64_t whole_digits = std::min(digits.find('.'), digits.size());
  int64_t place = whole_digits + kFractionDigits + ReadExponent(text.substr(digits.size()));
  Fixed value = 0;
  for (const char digit : digits) {
    if (digit == '.') continue;
    --place;
    if (digit == '0') continue;
    if (place >= kAllDigits) return {kLargestFixed, kLargestFixed + 1};
    if (place < 0) return {value, value + 1};
    value += (digit - '0') * PowerOfTen(place);
  }
  return {value, value};
}

// Most clients read doubles, in which a number too near an exclusive bound would round onto it.
Fixed NumberRule::Margin(Fixed bound) const {
  return 1 + (integer_ ? 0 : std::max(bound, -bound) >> 52);
}

void NumberRule::AtLeast(Rounded bound, bool exclusive) {
  lowest_ = std::max(lowest_, exclusive ? bound.down + Margin(bound.down) : bound.up);
  narrowed_ = true;
}

void NumberRule::AtMost(Rounded bound, bool exclusive) {
  highest_ = std::min(highest_, exclusive ? bound.up - Margin(bound.up) : bound.down);
  narrowed_ = true;
}

void NumberRule::MultipleOf(Fixed step) {
  Fixed divisor = step_;
  for (Fixed rest = step; rest != 0;) divisor = std::exchange(rest, divisor % rest);
  const Fixed factor = step / divisor;
  step_ = factor > kLargestFixed / step_ ? kLargestFixed + 1 : step_ * factor;
  narrowed_ = true;
}

void NumberRule::OneOf(std::vector<Fixed> values) {
  std::erase_if(values, [&](Fixed value) { return !AllowsAnyIn(value, value); });
  std::ranges::sort(values);
  values_ = std::move(values);
  narrowed_ = true;
}

bool NumberRule::AllowsAnyIn(Fixed lowest, Fixed highest) const {
  if (values_) {
    const auto value = std::ranges::lower_bound(*values_, lowest);
    return value != values_->end() && *value <= highest;
  }
  lowest = std::max(lowest, lowest_);
  const Fixed toward_zero = lowest / step_ * step_;
  return (toward_zero < lowest ? toward_zero + step_ : toward_zero) <= std::min(highest, highest_);
}

bool NumberScanner::Push(char byte, const NumberRule& rule) {
  return Read(byte, rule) && CanFinish(rule);
}

bool NumberScanner::Read(char byte, const NumberRule& rule) {
  if (byte >= '0' && byte <= '9') return ReadDigit(byte - '0', rule);
  if (part_ == Part::kExponentSign) {
    negative_exponent_ = byte == '-';
    part_ = Part::kExponent;
    return byte == '-' || byte == '+';
  }
  if (digits_ == 0) return byte == '-' && part_ == Part::kWhole && !std::exchange(negative_, true);
  if (rule.integer() || part_ == Part::kExponent) return false;
  const bool is_point = byte == '.' && part_ == Part::kWhole;
  part_ = is_point ? Part::kFraction : Part::kExponentSign;
  digits_ = 0;
  return is_point || byte == 'e' || byte == 'E';
}

bool NumberScanner::ReadDigit(int digit, const NumberRule& rule) {
  ++digits_;
  if (part_ == Part::kWhole) {
    if (digits_ > kWholeDigits || (digits_ > 1 && magnitude_ == 0)) return false;
    magnitude_ = magnitude_ * 10 + digit * kFixedOne;
    return true;
  }
  if (part_ == Part::kFraction) {
    magnitude_ += digit * PowerOfTen(kFractionDigits - digits_);
    return digits_ <= kFractionDigits;
  }
  part_ = Part::kExponent;
  exponent_ = exponent_ * 10 + digit;
  return digits_ <= (rule.allows_all() ? 3 : 2) &&
         (negative_exponent_ || exponent_ <= kMaxExponent);
}

// The digits before an exponent must be able to fit without one. Otherwise a model that writes 5
// where the maximum is 1 would be let through, and then driven to 5e-1.
bool NumberScanner::CanFinish(const NumberRule& rule) const {
  if (rule.allows_all()) return true;
  if (part_ == Part::kFraction) {
    const Fixed room = PowerOfTen(kFractionDigits - digits_);
    return AllowsMagnitudeIn(magnitude_, magnitude_ + room - 1, rule);
  }
  if (part_ != Part::kWhole) {
    return CanEnd(rule) || std::ranges::any_of(std::string_view("0123456789-"), [&](char byte) {
             return NumberScanner(*this).Push(byte, rule);
           });
  }
  if (digits_ == 0) return AllowsMagnitudeIn(0, kLargestFixed, rule);
  const int spare_digits = magnitude_ == 0 ? 0 : kWholeDigits - digits_;
  for (int more = 0; more <= spare_digits; ++more) {
    const Fixed scale = PowerOfTen(more);
    if (AllowsMagnitudeIn(magnitude_ * scale, (magnitude_ + kFixedOne) * scale - 1, rule)) {
      return true;
    }
  }
  return false;
}

bool NumberScanner::CanEnd(const NumberRule& rule) const {
  if (digits_ == 0) return false;
  if (rule.allows_all()) return true;
  if (exponent_ > kAllDigits) return false;
  const Fixed scale = PowerOfTen(exponent_);
  if (negative_exponent_ ? magnitude_ % scale != 0 : magnitude_ > kLargestFixed / scale) {
    return false;
  }
  const Fixed value = negative_exponent_ ? magnitude_ / scale : magnitude_ * scale;
  return AllowsMagnitudeIn(value, value, rule);
}

// A minus sign needs a value below zero: it must not be a way to start on a range that ends at 0.
bool NumberScanner::AllowsMagnitudeIn(Fixed lowest, Fixed highest, const NumberRule& rule) const {
  return negative_ ? rule.AllowsAnyIn(-highest, -std::max<Fixed>(lowest, 1))
                   : rule.AllowsAnyIn(lowest, highest);
}

}  // namespace deltafin::text::grammar
