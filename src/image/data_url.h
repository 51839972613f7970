#pragma once

#include <string>
#include <string_view>

namespace deltafin::image {

// Returns the bytes of "data:TYPE;base64,DATA", whatever its TYPE claims. Throws kUnsupported for
// another URL, a path or data not marked as base64, and kInvalidInput if the URL is malformed.
// Error messages begin with `name`.
std::string ReadDataUrl(std::string_view url, std::string_view name = "the image");

// Makes the data URL of a PNG, JPEG, WebP, GIF or BMP file.
std::string MakeDataUrl(std::string_view bytes);

}  // namespace deltafin::image
