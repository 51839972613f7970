#pragma once

#include <random>
#include <span>
#include <string>
#include <string_view>

namespace deltafin::text {

// Up to `most` of the `fragments`, picked at random and joined. The same on every platform.
inline std::string RandomText(std::mt19937& random, std::span<const std::string_view> fragments,
                              size_t most) {
  std::string text;
  for (size_t count = random() % (most + 1); count > 0; --count) {
    text += fragments[random() % fragments.size()];
  }
  return text;
}

}  // namespace deltafin::text
