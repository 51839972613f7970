#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace deltafin {

inline constexpr std::string_view kWhitespace = " \t\r\n\f\v";

// Encodes with the standard alphabet and padding, on one line.
std::string EncodeBase64(std::string_view bytes);

// Accepts the standard and the URL-safe alphabet, skips whitespace, and needs no padding. Returns
// nothing for any other character, for data after the padding, or for an unfinished last byte.
std::optional<std::string> DecodeBase64(std::string_view text);

}  // namespace deltafin
