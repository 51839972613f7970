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

fs::path TinyK31Path() {
  static const TempFolder folder;
  const fs::path model = folder / "tiny-k31";
  if (fs::exists(model)) return model;
  fs::copy(GoldenPath("tiny-k31"), model);
  fs::copy(GoldenPath("tiny-k3"), model,
           fs::copy_options::recursive | fs::copy_options::skip_existing);
  std::string added;
  for (const char* layer : {"3", "7", "8"}) {
    for (const char* name :
         {"wq_b.weight", "wk.weight", "weights_proj.weight", "k_norm.weight", "k_norm.bias"}) {
      added += std::string("\"language_model.model.layers.") + layer + ".self_attn.indexer." +
               name + R"(": "indexer.safetensors",)";
    }
  }
  const fs::path path = model / "model.safetensors.index.json";
  std::string index = Slurp(path);
  Spit(path, index.insert(index.find('{', index.find("weight_map")) + 1, added));
  return model;
}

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
