#include "support/files.h"

#include <unistd.h>

#include <cstdlib>
#include <fstream>
#include <sstream>
#include <stdexcept>

namespace deltafin {

namespace fs = std::filesystem;

fs::path GoldenPath(std::string_view name) { return fs::absolute("tests/data") / name; }

fs::path MiniPath(std::string_view name) { return fs::absolute("models/mini-k3") / name; }

fs::path ReleasedPath(std::string_view name) {
  const char* root = std::getenv("DELTAFIN_REFERENCE");
  return fs::absolute(root != nullptr ? root : "../shared") / "k3/real" / name;
}

std::string Slurp(const fs::path& path) {
  const std::ifstream file(path, std::ios::binary);
  if (!file) throw std::runtime_error("cannot read " + path.string());
  std::ostringstream bytes;
  bytes << file.rdbuf();
  return bytes.str();
}

void Spit(const fs::path& path, std::string_view bytes) {
  std::ofstream file(path, std::ios::binary);
  if (!(file << bytes).flush()) throw std::runtime_error("cannot write " + path.string());
}

TempFolder::TempFolder() {
  std::string pattern = fs::temp_directory_path() / "deltafin-test-XXXXXX";
  if (mkdtemp(pattern.data()) == nullptr) throw std::runtime_error("cannot create " + pattern);
  path_ = pattern;
}

TempFolder::~TempFolder() {
  std::error_code ignored;
  fs::remove_all(path_, ignored);
}

}  // namespace deltafin
