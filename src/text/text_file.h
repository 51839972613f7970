#pragma once

#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

namespace deltafin::text {

// Checks that `bytes` are UTF-8 text, drops a byte-order mark and turns CRLF into LF. Nothing is
// trimmed. Throws kInvalidInput, naming `name`, for any other encoding and for binary data.
std::string DecodeText(std::string_view bytes, std::string_view name);

// Reads a whole file or pipe. Throws kNotFound, kIo, and kInvalidInput for a folder or for more
// than 256 MB, which is far beyond any context.
std::string ReadBytes(const std::filesystem::path& path);

// Reads a file with ReadBytes and DecodeText, and throws as they do.
std::string ReadTextFile(const std::filesystem::path& path);

// Reads lines for the caller to check with DecodeText, so that a bad one does not spoil the rest.
// A file with a zero byte, such as UTF-16 or a binary file, is refused as a whole.
std::vector<std::string> ReadUncheckedLines(const std::filesystem::path& path);

// Reads standard input to its end, as ReadTextFile reads a file.
std::string ReadStandardInput();

}  // namespace deltafin::text
