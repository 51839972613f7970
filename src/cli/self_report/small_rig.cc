#include "cli/self_report/small_rig.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/system/machine.h"
#include "engine/loading/ram_budget.h"
#include "io/files/mounts.h"
#include "measure/model/rig.h"
#include "measure/synth/synth.h"

namespace deltafin::cli {
namespace {

// With K3's widths, the spine fits in the most RAM and the experts do not. The least streams both.
constexpr size_t kLeastRigRamBytes = 3'000'000'000;
constexpr size_t kMostRigRamBytes = 6'000'000'000;
// The rig takes 3.2 GB, and must not be what fills a disk.
constexpr size_t kLeastFreeDiskBytes = 6'000'000'000;
// A thread that makes the rig holds a piece of a matrix, packed and restored.
constexpr size_t kBytesPerRigThread = 4 * kSpinePieceBytes;

size_t CountMultiplyAddsPerToken(const ModelConfig& config) {
  size_t count = config.routed_layers() * config.router.top_k * 3 * config.expert_hidden *
                 config.expert_width();
  for (const TensorSpec& spec : ListSpine(config)) {
    if (spec.is_matrix && spec.id.role != Role::kEmbedding) count += CountValues(spec.shape);
  }
  return count;
}

}  // namespace

ModelConfig SmallRigConfig(bool is_narrow) {
  if (!is_narrow) return measure::RigConfig(3);
  api::Json json = api::Json::parse(measure::SyntheticK3Config({3, 64, 256}));
  json["text_config"].merge_patch({{"hidden_size", 128},
                                   {"linear_attn_config", {{"num_heads", 1}}},
                                   {"num_attention_heads", 1},
                                   {"num_key_value_heads", 1},
                                   {"q_lora_rank", 64},
                                   {"intermediate_size", 256},
                                   {"num_experts_per_token", 4},
                                   {"routed_expert_hidden_size", 64},
                                   {"moe_intermediate_size", 64}});
  return ParseConfig(json.dump(), "the narrow rig's config");
}

std::optional<std::string> WhyRigMustBeNarrow(const std::filesystem::path& folder,
                                              std::optional<double> slowest_gmac_s,
                                              double seconds) {
  const double gmac = 1e-9 * CountMultiplyAddsPerToken(SmallRigConfig(false)) *
                      (kSmallRigPromptTokens + kSmallRigNewTokens);
  if (slowest_gmac_s && gmac > seconds * *slowest_gmac_s) {
    return fmt::format("K3's would take the slowest device about {}",
                       FormatDuration(gmac / *slowest_gmac_s));
  }
  if (DefaultRamBytes() < kLeastRigRamBytes)
    return fmt::format("K3's need {} of free memory", FormatBytes(kLeastRigRamBytes));
  if (io::FreeBytesOrUnlimited(folder) < kLeastFreeDiskBytes)
    return fmt::format("K3's need {} free on the drive", FormatBytes(kLeastFreeDiskBytes));
  return std::nullopt;
}

SmallRig MakeSmallRig(const std::filesystem::path& folder,
                      const std::optional<std::string>& why_narrow) {
  const ModelConfig config = SmallRigConfig(why_narrow.has_value());
  const size_t ram_bytes = std::min(kMostRigRamBytes, DefaultRamBytes());
  const size_t threads = std::clamp<size_t>(ram_bytes / kBytesPerRigThread, 1, UsableCores());
  const measure::EmulatedRig rig(config, {ExpertForm::kCoded}, folder, threads,
                                 [](double /*share*/) {});
  const std::string striping = rig.Stripe(ExpertForm::kCoded, std::array{1.0}, threads);
  ReturnFreedMemory();
  const size_t file_bytes = rig.file()->Size();
  return {{fmt::format("Synthetic weights and routes: {} layers of {} coded experts, with {}.\n"
                       "They take {} of a real drive, and each run has {} of RAM. "
                       "No figure here is K3's speed.\n",
                       config.layers(), config.router.experts,
                       why_narrow ? "NARROW widths, because " + *why_narrow : "K3's widths",
                       FormatBytes(file_bytes), FormatBytes(ram_bytes)),
           {{"label", "synthetic weights and routes on a real drive"},
            {"layers", config.layers()},
            {"experts", config.router.experts},
            {"hidden", config.hidden},
            {"why_narrow", why_narrow ? api::Json(*why_narrow) : api::Json()},
            {"file_bytes", file_bytes},
            {"ram_bytes", ram_bytes}}},
          {{"is_narrow", why_narrow.has_value()}, {"striping", striping}, {"ram_bytes", ram_bytes}},
          rig.file()};
}

}  // namespace deltafin::cli
