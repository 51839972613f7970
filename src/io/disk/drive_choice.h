#pragma once

#include <filesystem>
#include <optional>

namespace deltafin::io {

// A drive as a user names it: a folder on it, and its rate unless that is to be measured.
struct DriveChoice {
  std::filesystem::path folder;
  std::optional<double> gb_s;
};

}  // namespace deltafin::io
