#pragma once

#include <string_view>

namespace deltafin::image {

// Names the picture format that `bytes` begin with, such as "PNG" or "WebP", or returns "".
std::string_view NameFileType(std::string_view bytes);

}  // namespace deltafin::image
