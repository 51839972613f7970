#include "format/expert_share.h"

#include <numeric>

#include "base/fail.h"
#include "base/strings.h"

namespace deltafin {

ExpertShare::ExpertShare(std::vector<size_t> parts, size_t part_count) : parts_(std::move(parts)) {
  if (part_count == 0 || part_count > kMostParts || parts_.empty()) {
    Fail(ErrorKind::kUsage, "a share takes at least one of 1 to {} parts", kMostParts);
  }
  is_held_.assign(part_count + 1, false);
  for (const size_t part : parts_) {
    if (part > part_count) Fail(ErrorKind::kUsage, "there is no part {} of {}", part, part_count);
    if (is_held_[part]) Fail(ErrorKind::kUsage, "part {} is named twice", part);
    is_held_[part] = true;
  }
  if (parts_.front() == 1) is_held_[0] = true;
}

ExpertShare ExpertShare::Parse(std::string_view text) {
  std::string_view rest = text;
  const auto number = [&] {
    if (size_t taken = 0; ConsumeNumber(rest, taken) && taken <= kMostParts) return taken;
    Fail(ErrorKind::kUsage,
         "'{}' is not a share; write I/N, such as 2/4, or several parts, such as 1-2/4 or 4,1/4. N "
         "is at most {}",
         text, kMostParts);
  };
  std::vector<size_t> parts;
  do {
    const size_t first = number();
    const size_t last = Consume(rest, "-") ? number() : first;
    if (last < first) Fail(ErrorKind::kUsage, "in '{}', {}-{} runs backwards", text, first, last);
    for (size_t part = first; part <= last; ++part) parts.push_back(part);
  } while (Consume(rest, ","));
  if (!Consume(rest, "/")) rest = {};
  const size_t part_count = number();
  if (!rest.empty()) Fail(ErrorKind::kUsage, "the share '{}' should end before '{}'", text, rest);
  return {std::move(parts), part_count};
}

std::string ExpertShare::ToString() const {
  std::string text;
  for (size_t first = 0, last = 0; first < parts_.size(); first = ++last) {
    while (last + 1 < parts_.size() && parts_[last + 1] == parts_[last] + 1) ++last;
    text += fmt::format("{}{}", first > 0 ? "," : "", parts_[first]);
    if (last > first) text += fmt::format("-{}", parts_[last]);
  }
  return fmt::format("{}/{}", text, part_count());
}

bool ExpertShare::Includes(const ExpertShare& other) const {
  const size_t period = std::lcm(part_count(), other.part_count());
  for (size_t number = 0; number < period; ++number) {
    if (other.Holds(number) && !Holds(number)) return false;
  }
  return has_spine() || !other.has_spine();
}

}  // namespace deltafin
