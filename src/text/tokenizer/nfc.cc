#include "text/tokenizer/nfc.h"

#include <utf8proc.h>

#include <algorithm>
#include <array>
#include <map>
#include <span>
#include <vector>

#include "base/error.h"
#include "text/utf8.h"

namespace deltafin::text {
namespace {

using Code = utf8proc_int32_t;

constexpr auto kOptions = static_cast<utf8proc_option_t>(UTF8PROC_STABLE | UTF8PROC_COMPOSE);

// This vowel composes with nothing, but utf8proc 2.8 drops it after an open Hangul syllable.
constexpr Code kJungseongOYae = 0x11A7;

std::vector<Code> Decompose(std::string_view text) {
  std::vector<Code> codes;
  while (!text.empty()) {
    const Utf8Character character = FirstCharacter(text);
    text.remove_prefix(character.size);
    std::array<Code, 4> parts{};  // No canonical decomposition is longer.
    const utf8proc_ssize_t count =
        utf8proc_decompose_char(character.code, parts.data(), parts.size(), kOptions, nullptr);
    DELTAFIN_ASSERT(count > 0 && count <= std::ssize(parts));
    codes.insert(codes.end(), parts.begin(), parts.begin() + count);
  }
  return codes;
}

// utf8proc's own sort takes quadratic time, so a long run of marks in a prompt would stall it.
void SortMarks(std::span<Code> codes) {
  std::multimap<int, Code> run;  // By combining class. Equals stay in the order they came.
  for (size_t at = 0; at < codes.size(); ++at) {
    for (size_t end = at; end < codes.size(); ++end) {
      const int combining_class = utf8proc_get_property(codes[end])->combining_class;
      if (combining_class == 0) break;
      run.emplace(combining_class, codes[end]);
    }
    for (const auto& mark : run) codes[at++] = mark.second;
    run.clear();
  }
}

void AppendComposed(std::span<Code> codes, std::string& text) {
  const utf8proc_ssize_t count = utf8proc_normalize_utf32(codes.data(), codes.size(), kOptions);
  DELTAFIN_ASSERT(count >= 0);
  for (const Code code : codes.first(count)) AppendUtf8(code, text);
}

}  // namespace

std::string ToNfc(std::string_view text) {
  std::vector<Code> codes = Decompose(text);
  SortMarks(codes);
  std::string composed;
  for (auto start = codes.begin(); start != codes.end();) {
    const auto end = std::find(start + 1, codes.end(), kJungseongOYae);
    AppendComposed({start, end}, composed);
    start = end;
  }
  return composed;
}

}  // namespace deltafin::text
