#include "text/chat/markup.h"

#include <algorithm>

#include "base/strings.h"

namespace deltafin::text {
namespace {

constexpr size_t kNowhere = std::string_view::npos;

// Removes the first word from `text`, with any space before it.
std::string_view TakeWord(std::string_view& text) {
  constexpr std::string_view kSpace = " \t\r\n";
  text.remove_prefix(std::min(text.find_first_not_of(kSpace), text.size()));
  const std::string_view word = text.substr(0, text.find_first_of(kSpace));
  text.remove_prefix(word.size());
  return word;
}

}  // namespace

std::string EscapeAttribute(std::string_view value) {
  return ReplaceAll(ReplaceAll(value, "&", "&amp;"), "\"", "&quot;");
}

std::string_view TagName(std::string_view tag) { return TakeWord(tag); }

std::optional<std::string> FindAttribute(std::string_view tag, std::string_view key) {
  TakeWord(tag);
  for (size_t equals = tag.find("=\""); equals != kNowhere; equals = tag.find("=\"")) {
    std::string_view before = tag.substr(0, equals);
    tag.remove_prefix(equals + 2);
    const std::string_view value = tag.substr(0, tag.find('"'));
    if (TakeWord(before) == key) return ReplaceAll(ReplaceAll(value, "&quot;", "\""), "&amp;", "&");
    tag.remove_prefix(std::min(value.size() + 1, tag.size()));
  }
  return std::nullopt;
}

}  // namespace deltafin::text
