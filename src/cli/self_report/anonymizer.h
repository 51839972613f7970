#pragma once

#include <filesystem>
#include <string>
#include <utility>
#include <vector>

namespace deltafin::cli {

// Takes the user's name and folders, and the host's name, out of messages that others wrote.
class Anonymizer {
 public:
  explicit Anonymizer(const std::filesystem::path& scratch_folder);
  std::string operator()(std::string text) const;

 private:
  std::vector<std::pair<std::string, const char*>> replacements_;  // The longest first.
};

}  // namespace deltafin::cli
