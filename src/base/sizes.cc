#include "base/sizes.h"

#include <array>
#include <cmath>
#include <cstdlib>
#include <optional>

#include "base/fail.h"
#include "base/strings.h"

namespace deltafin {
namespace {

std::optional<double> BytesPerUnit(std::string unit) {
  std::erase(unit, ' ');
  unit = ToLower(unit);
  if (unit.empty() || unit == "b") return 1;
  const size_t prefix = std::string_view("kmgt").find(unit[0]);
  if (prefix == std::string_view::npos) return std::nullopt;
  const std::string rest = unit.substr(1);
  if (rest.empty() || rest == "b") return std::pow(1000.0, prefix + 1);
  if (rest == "i" || rest == "ib") return std::pow(1024.0, prefix + 1);
  return std::nullopt;
}

}  // namespace

size_t ParseBytes(std::string_view text) {
  constexpr double kLargest = 1e18;
  const std::string number(text.substr(0, text.find_first_not_of("0123456789.")));
  char* end = nullptr;
  const double count = std::strtod(number.c_str(), &end);
  const std::optional<double> unit = BytesPerUnit(std::string(text.substr(number.size())));
  if (number.empty() || *end != '\0' || !unit || count * *unit > kLargest) {
    Fail(ErrorKind::kUsage, "'{}' is not a size; write it like 48G, 48GiB, 0.5T or 500M", text);
  }
  return static_cast<size_t>(std::round(count * *unit));
}

std::string FormatBytes(size_t bytes) {
  if (bytes < 1000) return fmt::format("{} B", bytes);
  constexpr std::array kUnits = {"kB", "MB", "GB", "TB", "PB", "EB"};
  double value = static_cast<double>(bytes) / 1000;
  size_t unit = 0;
  for (; value >= 999.5; ++unit) value /= 1000;
  const int decimals = value < 9.995 ? 2 : (value < 99.95 ? 1 : 0);
  return fmt::format("{:.{}f} {}", value, decimals, kUnits[unit]);
}

std::string FormatDuration(double seconds) {
  if (seconds < 9.995) return fmt::format("{:.2f} s", seconds);
  const long whole = std::lround(seconds);
  if (whole < 60) return fmt::format("{} s", whole);
  if (whole < 3600) return fmt::format("{} min {:02} s", whole / 60, whole % 60);
  return fmt::format("{} h {:02} min", whole / 3600, whole / 60 % 60);
}

}  // namespace deltafin
