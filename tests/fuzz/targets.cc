#include "fuzz/targets.h"

#include <algorithm>
#include <cstring>

#include "io/checksum/checksum.h"
#include "support/files.h"

namespace deltafin::fuzz {
namespace {

namespace fs = std::filesystem;

// The file itself, or those in the folder.
std::vector<fs::path> ListFiles(const fs::path& path) {
  if (!fs::is_directory(path)) return {path};
  std::vector<fs::path> files(fs::directory_iterator(path), {});
  std::ranges::sort(files);
  return files;
}

std::vector<fs::path> ListOwn(std::string_view kind, std::string_view target) {
  const fs::path folder = fs::path("tests/fuzz") / kind / target;
  return fs::exists(folder) ? ListFiles(folder) : std::vector<fs::path>();
}

}  // namespace

std::vector<fs::path> Target::Seeds() const {
  std::vector<fs::path> seeds = ListOwn("seeds", name);
  for (const std::string_view borrowed : borrowed_seeds)
    std::ranges::copy(ListFiles(GoldenPath(borrowed)), std::back_inserter(seeds));
  return seeds;
}

std::vector<fs::path> Target::Finds() const { return ListOwn("finds", name); }

std::span<const Target> Targets() {
  static const std::vector<Target> targets = {
      {"safetensors", TrySafetensors},
      {"config",
       TryConfig,
       {"tiny-k3/config.json", "tiny-k3/preprocessor_config.json", "tiny-linear/config.json",
        "tiny-dspark/config.json", "tiny-qwen/config.json"}},
      {"manifest", TryManifest},
      {"experts", TryCodedExpert},
      {"states", TrySavedState},
      {"tokenizer", TryTokenizer, {"tiny-qwen/tokenizer.json"}},
      {"requests", TryRequest},
      {"replies", TryReply},
      {"schemas", TrySchema},
      {"images",
       TryImage,
       {"images/animation.webp", "images/cmyk.jpg", "images/grey-2-turned.png",
        "images/grey-16.png", "images/lossless-turned.webp", "images/lossy-alpha.webp",
        "images/palette-alpha.png", "images/progressive-turned.jpg", "images/rgb-key.png",
        "images/animation.gif", "images/interlaced.gif", "images/inset-clear.gif",
        "images/local-palette.gif", "images/palette-4-os2.bmp", "images/rle-4.bmp",
        "images/rle-8.bmp", "images/rgb-565.bmp", "images/rgba.bmp"}},
  };
  return targets;
}

const fs::path& ScratchFolder() {
  static const TempFolder folder;
  return folder.path();
}

fs::path WriteScratch(const fs::path& name, std::string_view bytes) {
  fs::path path = ScratchFolder() / name;
  fs::create_directories(path.parent_path());
  Spit(path, bytes);
  return path;
}

void Seal(std::string& bytes, size_t start, size_t end) {
  if (end > bytes.size() || bytes.size() - end < sizeof(uint64_t)) return;
  const uint64_t checksum = io::Checksum(std::string_view(bytes).substr(start, end - start));
  std::memcpy(&bytes[end], &checksum, sizeof checksum);
}

}  // namespace deltafin::fuzz
