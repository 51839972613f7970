#pragma once

// Recognises weights in other engines' layouts. Nothing here writes, or throws for a bad path.

#include <cstddef>
#include <filesystem>
#include <optional>
#include <string_view>

namespace deltafin {

struct ForeignInstall {
  enum class Kind {
    kUpstream,  // The root of upstream Deltafin or its fork. Any of its folders may be absent.
    kExperts,   // A folder of expert files, such as Argodrive DS4's or one of the fork's others.
    kGguf,
  };

  Kind kind;
  std::filesystem::path path;  // Absolute: the root, the folder of experts, or the first GGUF file.
};

// The install that `path` means: its root, something in one of its own folders, a folder of experts
// or a file there, a GGUF, or a folder that holds one. A checkpoint or a store is none of these,
// unless it was put in an upstream root itself.
std::optional<ForeignInstall> FindForeignInstall(const std::filesystem::path& path);

// The install that writing to `path` would change. The path need not exist. An install at the top
// of a drive or of the home folder does not own the other folders there, and a GGUF owns only
// itself.
std::optional<ForeignInstall> FindForeignOwner(const std::filesystem::path& path);

struct ExpertFileName {
  size_t layer = 0;
  size_t expert = 0;
  bool is_npz = false;  // Upstream's early form, a ZIP file of the six arrays.

  // Parses L<layer>-E<expert>.bin or .npz, with unpadded decimals.
  static std::optional<ExpertFileName> Parse(std::string_view name);
};

}  // namespace deltafin
