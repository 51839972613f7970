#include "text/tokenizer/unicode.h"

#include <algorithm>
#include <array>

namespace deltafin::text {
namespace {

#include "text/tokenizer/unicode_runs.inc"

constexpr uint8_t SearchRuns(char32_t code) {
  return *(std::upper_bound(kRuns.begin(), kRuns.end(), code << 8 | 0xFF) - 1) & 0xFF;
}

constexpr auto kAsciiClasses = [] {
  std::array<uint8_t, 128> classes{};
  for (char32_t code = 0; code < classes.size(); ++code) classes[code] = SearchRuns(code);
  return classes;
}();

}  // namespace

uint8_t ClassesOf(char32_t code) {
  return code < kAsciiClasses.size() ? kAsciiClasses[code] : SearchRuns(code);
}

}  // namespace deltafin::text
