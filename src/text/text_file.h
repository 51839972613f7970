#pragma once

#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

namespace deltafin::text {

// Text as editors and shells save it, as valid UTF-8: drops a byte-order mark, converts UTF-16 that
// has one, and turns CRLF into LF. Nothing is trimmed. Throws kInvalidInput for any other encoding
// and for binary data, calling the source `name`.
std::string DecodeText(std::string_view bytes, std::string_view name);

// A whole file or pipe. Throws as ReadTextFile does, but takes any bytes.
std::string ReadBytes(const std::filesystem::path& path);

// DecodeText of a whole file or pipe. Also throws kNotFound, kIo, and kInvalidInput for a folder or
// for more than 256 MB, which is far beyond any context.
std::string ReadTextFile(const std::filesystem::path& path);

// For a file in which one bad line need not spoil the rest: DecodeText can check each.
std::vector<std::string> ReadUncheckedLines(const std::filesystem::path& path);

// ReadTextFile for standard input, read to its end.
std::string ReadStandardInput();

}  // namespace deltafin::text
