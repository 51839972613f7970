#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "base/token.h"

namespace deltafin {

// K3's vision encoder and projector.
struct VisionConfig {
  size_t patch_size = 0;
  size_t merge_size = 0;  // A square of this many patches a side makes one prompt row.
  size_t table_rows = 0;  // The position embedding table's height.
  size_t table_columns = 0;
  size_t layers = 0;
  size_t hidden = 0;
  size_t heads = 0;
  size_t head_dim = 0;
  size_t mlp_hidden = 0;
  size_t text_hidden = 0;
  float projector_eps = 0;
  TokenId placeholder = 0;

  size_t attention_width() const { return heads * head_dim; }
  size_t merged_width() const { return merge_size * merge_size * hidden; }
};

// Parses a model's config.json; nothing if it has no vision encoder. Throws like ParseConfig.
std::optional<VisionConfig> ParseVisionConfig(std::string_view json_text,
                                              const std::string& source);

}  // namespace deltafin
