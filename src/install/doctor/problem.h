#pragma once

#include <filesystem>
#include <string>

namespace deltafin::install {

struct Problem {
  std::filesystem::path path;
  std::string fault;   // A sentence that names the path.
  std::string remedy;  // Empty once the problem is repaired.

  bool is_repaired() const { return remedy.empty(); }
};

}  // namespace deltafin::install
