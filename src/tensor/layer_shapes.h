#pragma once

// The sizes and constants of each kind of sublayer: read from a config, and handed to a back end.

#include <cstddef>
#include <optional>

namespace deltafin {

// Kimi Delta Attention.
struct KdaShape {
  size_t heads = 0;
  size_t head_dim = 0;
  size_t conv_taps = 0;  // At least 1.
  // If set, the log-decay is lower_bound * sigmoid(rate * s); otherwise -rate * softplus(s).
  std::optional<float> lower_bound;
  float norm_eps = 0;

  size_t width() const { return heads * head_dim; }

  // A layer's state is S [heads, key channel, value channel], followed by the last convolution
  // inputs [q k v, conv_taps - 1, width], oldest first. All zeros is the empty state.
  size_t matrix_values() const { return width() * head_dim; }
  size_t state_values() const { return matrix_values() + 3 * (conv_taps - 1) * width(); }
};

enum class CacheType { kF32, kBf16 };  // The KV cache's type. BF16 is lossy.

constexpr const char* NameOf(CacheType type) { return type == CacheType::kF32 ? "f32" : "bf16"; }

// The indexer of sparse attention, which chooses the positions that a token attends to.
struct IndexerShape {
  size_t heads = 0;
  size_t head_dim = 0;
  size_t top_k = 0;  // How many positions it chooses.
};

// Multi-head latent attention.
struct MlaShape {
  size_t heads = 0;
  size_t latent_dim = 0;      // kv_lora_rank
  size_t key_dim = 0;         // qk_nope_head_dim
  size_t shared_key_dim = 0;  // qk_rope_head_dim. All heads share it, and it is never rotated.
  size_t value_dim = 0;
  CacheType cache_type = CacheType::kF32;  // The user's choice, not the config's.
  IndexerShape indexer;                    // All zeros if attention is dense.

  bool is_sparse() const { return indexer.top_k > 0; }
  size_t query_dim() const { return key_dim + shared_key_dim; }
  // The values of a position that attention reads: its latent, then its shared key.
  size_t cache_dim() const { return latent_dim + shared_key_dim; }
  // A position's entry in the KV cache has those values, and then the indexer's key.
  size_t entry_dim() const { return cache_dim() + indexer.head_dim; }
  // The size of an entry, in 32-bit words.
  size_t cache_words() const { return entry_dim() / (cache_type == CacheType::kBf16 ? 2 : 1); }
};

struct Activation {
  enum class Kind {
    kSilu,  // gate * sigmoid(gate) * up
    kSitu,  // gate_cap * tanh(gate / gate_cap) * sigmoid(gate) * up_cap * tanh(up / up_cap)
  };
  Kind kind = Kind::kSilu;
  float gate_cap = 0;
  float up_cap = 0;
};

enum class Gelu { kExact, kTanh };  // kTanh approximates kExact.

struct RouterShape {
  size_t experts = 0;
  size_t top_k = 0;
  bool renormalize = false;  // Divide the chosen scores by their sum + 1e-20.
  float scale = 1;
};

}  // namespace deltafin
