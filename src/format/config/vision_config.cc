#include "format/config/vision_config.h"

#include "format/config/config_section.h"

namespace deltafin {
namespace {

void RefuseOtherEncoders(const Section& vision) {
  for (const auto& [key, value] : {std::pair("activation_func", "gelu_pytorch_tanh"),
                                   {"merge_type", "sd2_tpool"},
                                   {"mlp_type", "mlp2"},
                                   {"mm_projector_type", "patchmergerv2"},
                                   {"norm_type", "rmsnorm"},
                                   {"pos_emb_interpolation_mode", "bilinear"},
                                   {"pos_emb_type", "divided_fixed"},
                                   {"projector_hidden_act", "gelu"}}) {
    vision.RequireIfPresent(key, value);
  }
  for (const char* key : {"attn_bias", "linear_bias", "patch_embed_proj_bias"})
    vision.RequireIfPresent(key, false);
}

}  // namespace

std::optional<VisionConfig> ParseVisionConfig(std::string_view json_text,
                                              const std::string& source) {
  const nlohmann::json parsed = ParseObject(json_text, source);
  const Section root(parsed, source, "Kimi K3 or K3.1 Pro");
  if (!root.Has("vision_config")) return std::nullopt;
  const Section vision = root.Child("vision_config");
  RefuseOtherEncoders(vision);
  const std::vector<size_t> merge = vision.Counts("merge_kernel_size", 1, 16);
  if (merge.empty() || merge.front() != merge.back())
    vision.Unsupported("merge_kernel_size", "a square");
  const size_t heads = vision.Count("vt_num_attention_heads", 1, kMaxCount);
  const size_t width = vision.Width("qkv_hidden_size");
  if (width % (heads * kWidthStep) != 0)
    vision.Unsupported("qkv_hidden_size",
                       fmt::format("a multiple of {} for each head", kWidthStep));
  const Section text = root.Child("text_config");
  return VisionConfig{
      .patch_size = vision.Count("patch_size", 1, 256),
      .merge_size = merge.front(),
      .table_rows = vision.Count("init_pos_emb_height", 1, kMaxCount),
      .table_columns = vision.Count("init_pos_emb_width", 1, kMaxCount),
      .layers = vision.Count("vt_num_hidden_layers", 1, kMaxCount),
      .hidden = vision.Width("vt_hidden_size"),
      .heads = heads,
      .head_dim = width / heads,
      .mlp_hidden = vision.Width("vt_intermediate_size"),
      .text_hidden = text.Width("hidden_size"),
      .projector_eps = vision.PositiveNumber("projector_ln_eps"),
      .placeholder = static_cast<TokenId>(
          root.Count("media_placeholder_token_id", 0, text.Count("vocab_size", 1, kMaxVocab) - 1))};
}

}  // namespace deltafin
