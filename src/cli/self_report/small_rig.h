#pragma once

// The report's model: three layers of synthetic weights, with each kind of sublayer that K3 has.

#include <filesystem>
#include <memory>
#include <optional>
#include <string>

#include "cli/self_report/finding.h"
#include "format/config/config.h"
#include "io/files/file.h"

namespace deltafin::cli {

inline constexpr size_t kSmallRigPromptTokens = 32;
inline constexpr size_t kSmallRigNewTokens = 16;

// With K3's widths, or with narrow ones that still tell whether devices agree.
ModelConfig SmallRigConfig(bool is_narrow);

// Why K3's widths do not suit this machine, if they do not. `slowest_gmac_s` is for one row.
std::optional<std::string> WhyRigMustBeNarrow(const std::filesystem::path& folder,
                                              std::optional<double> slowest_gmac_s, double seconds);

struct SmallRig {
  Finding description;
  api::Json request;  // With the file, what a child needs to run it.
  std::shared_ptr<io::File> file;
};

// Writes the weights to an unnamed file in `folder`.
SmallRig MakeSmallRig(const std::filesystem::path& folder,
                      const std::optional<std::string>& why_narrow);

}  // namespace deltafin::cli
