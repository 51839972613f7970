#pragma once

#include <cctype>
#include <string>

namespace deltafin {

inline std::string ToLower(std::string text) {
  for (char& letter : text) letter = std::tolower(static_cast<unsigned char>(letter));
  return text;
}

}  // namespace deltafin
