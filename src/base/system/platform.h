#pragma once

namespace deltafin {

#ifdef __APPLE__
inline constexpr bool kIsMac = true;
#else
inline constexpr bool kIsMac = false;
#endif

}  // namespace deltafin
