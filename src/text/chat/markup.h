#pragma once

// The markup of K3's prompts and replies. A tag is `<|open|>name key="value"<|sep|>` or
// `<|close|>name<|sep|>`, in which the markers are special tokens and all else is ordinary text.

#include <optional>
#include <string>
#include <string_view>

namespace deltafin::text {

inline constexpr std::string_view kOpenMarker = "<|open|>";
inline constexpr std::string_view kCloseMarker = "<|close|>";
inline constexpr std::string_view kSeparatorMarker = "<|sep|>";
inline constexpr std::string_view kEndOfMessageMarker = "<|end_of_msg|>";

std::string EscapeAttribute(std::string_view value);

// `tag` is the text between a tag's markers.
std::string_view TagName(std::string_view tag);
std::optional<std::string> FindAttribute(std::string_view tag, std::string_view key);

}  // namespace deltafin::text
