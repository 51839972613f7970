#include "text/reply/stop_strings.h"

#include <algorithm>
#include <utility>

namespace deltafin::text {

StopStrings::Pattern::Pattern(std::string stop) : text(std::move(stop)), fallback(text.size(), 0) {
  for (size_t size = 2; size < text.size(); ++size) {
    fallback[size] = Advance(fallback[size - 1], text[size - 1]);
  }
}

size_t StopStrings::Pattern::Advance(size_t from, char byte) const {
  while (from > 0 && text[from] != byte) from = fallback[from];
  return text[from] == byte ? from + 1 : 0;
}

StopStrings::StopStrings(std::span<const std::string> stops) {
  for (const std::string& stop : stops) {
    if (!stop.empty()) patterns_.emplace_back(stop);
  }
}

std::string StopStrings::Push(std::string_view text) {
  for (size_t at = 0; at < text.size() && matched_.empty(); ++at) {
    held_ += text[at];
    for (Pattern& pattern : patterns_) {
      pattern.progress = pattern.Advance(pattern.progress, text[at]);
      if (pattern.progress == pattern.text.size() && pattern.progress > matched_.size()) {
        matched_ = pattern.text;
      }
    }
  }
  if (!matched_.empty()) {
    held_.resize(held_.size() - std::min(held_.size(), matched_.size()));
    return Finish();
  }
  size_t doubtful = 0;
  for (const Pattern& pattern : patterns_) doubtful = std::max(doubtful, pattern.progress);
  std::string safe = held_.substr(0, held_.size() - doubtful);
  held_.erase(0, safe.size());
  return safe;
}

std::string StopStrings::Finish() {
  for (Pattern& pattern : patterns_) pattern.progress = 0;
  return std::exchange(held_, {});
}

}  // namespace deltafin::text
