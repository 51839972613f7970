#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace deltafin::text {

// Ends a stream of text just before the first stop string to be completed (the longest, if several
// end together). The result is the same however the text was cut into pieces, and valid UTF-8
// pieces give valid UTF-8. Each byte costs one step for each stop string, however long that is.
class StopStrings {
 public:
  // Empty strings are ignored.
  explicit StopStrings(std::span<const std::string> stops);

  // The text that is safe to show. An ending that may yet become a stop string is held back.
  std::string Push(std::string_view text);
  // Releases what was held back. Matching then starts afresh.
  std::string Finish();

  // The stop string that was met, else empty. All text after it is dropped.
  const std::string& matched() const { return matched_; }

 private:
  // A Knuth-Morris-Pratt automaton.
  struct Pattern {
    explicit Pattern(std::string stop);
    size_t Advance(size_t from, char byte) const;

    std::string text;
    std::vector<size_t> fallback;  // By bytes matched: the longest proper prefix that ends there.
    size_t progress = 0;
  };

  std::vector<Pattern> patterns_;
  std::string held_;
  std::string matched_;
};

}  // namespace deltafin::text
