#pragma once

#include <string_view>

namespace deltafin::image {

// The name of a format that people use for pictures, such as "PNG" or "WebP", or else "".
std::string_view NameFileType(std::string_view bytes);

}  // namespace deltafin::image
