#pragma once

#include <cstddef>
#include <filesystem>
#include <optional>

namespace deltafin::draft {

inline constexpr size_t kMostDrafts = 63;  // With the last sampled token, 64 rows.

// kAuto drafts only where it pays. A drafter that is named is always used.
enum class DraftMode { kAuto, kOff, kLookup, kDspark, kQwen };

struct DraftOptions {
  DraftMode mode = DraftMode::kAuto;
  std::optional<std::filesystem::path> model;  // Replaces the installed drafters.
  std::optional<size_t> width;                 // The most drafts of a request in one pass.
};

}  // namespace deltafin::draft
