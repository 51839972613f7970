#pragma once

// Pre-tokenization: cuts text into the pieces that byte-pair encoding takes one at a time. All text
// here must be valid UTF-8.

#include <cstddef>
#include <string_view>
#include <vector>

namespace deltafin::text {

// The parts that Moonshot's tokenizer encodes apart: it cuts after every 400,000 characters, and
// within those after every 25,000 of one run of blank or of non-blank characters.
std::vector<std::string_view> SplitIntoParts(std::string_view text);

// The size in bytes of the piece that Kimi's pattern matches at the start of `text`, which must not
// be empty. No token crosses the end of a piece.
size_t FirstPieceSize(std::string_view text);

inline constexpr std::string_view kQwenPattern =
    R"((?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}|)"
    R"( ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+)";

// The size in bytes of the piece that kQwenPattern matches at the start of non-empty `text`.
size_t FirstQwenPieceSize(std::string_view text);

}  // namespace deltafin::text
