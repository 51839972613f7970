#pragma once

#include <string>
#include <string_view>

namespace deltafin::text {

// Unicode's Normalization Form C of `text`, which must be valid UTF-8.
std::string ToNfc(std::string_view text);

}  // namespace deltafin::text
