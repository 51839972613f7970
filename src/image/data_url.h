#pragma once

// How clients put a file into a request. Messages begin with `name`.

#include <string>
#include <string_view>

namespace deltafin::image {

// Takes the standard and the URL-safe alphabet, skips whitespace, and needs no padding. Throws
// kInvalidInput.
std::string DecodeBase64(std::string_view text, std::string_view name = "the image");

// The bytes of "data:TYPE;base64,DATA", whatever its TYPE claims. Throws kUnsupported for another
// URL, a path or data that is not base64, and kInvalidInput if it is malformed.
std::string ReadDataUrl(std::string_view url, std::string_view name = "the image");

// For a PNG, JPEG, WebP, GIF or BMP file.
std::string MakeDataUrl(std::string_view bytes);

}  // namespace deltafin::image
