#pragma once

#include <cstddef>
#include <string>
#include <string_view>

namespace deltafin {

inline constexpr size_t kKiB = size_t{1} << 10;
inline constexpr size_t kMiB = size_t{1} << 20;
inline constexpr size_t kGiB = size_t{1} << 30;

constexpr size_t DivideUp(size_t value, size_t step) { return (value + step - 1) / step; }
constexpr size_t RoundUp(size_t value, size_t step) { return DivideUp(value, step) * step; }
constexpr size_t RoundDown(size_t value, size_t step) { return value / step * step; }

// Reads "48G", "48GB", "48gib", "0.5T" or plain bytes. G is 10^9 and GiB 2^30. Throws kUsage.
size_t ParseBytes(std::string_view text);

// Formats three significant digits in decimal units, such as "17.5 MB".
std::string FormatBytes(size_t bytes);

// Formats a duration as "0.42 s", "12 s", "3 min 20 s" or "2 h 05 min".
std::string FormatDuration(double seconds);

}  // namespace deltafin
