// The layers of Qwen3 and of K3.1's DSpark: causal grouped-query attention, perhaps in a window.

#include <algorithm>
#include <bit>

#include "model/drafters/layer_stack.h"

namespace deltafin {
namespace {

// Qwen's RoPE pairs value i of a head with value i + half. This permutation makes them neighbours,
// in queries and keys alike, which changes no score.
std::vector<size_t> PairUp(size_t heads, size_t head_dim) {
  std::vector<size_t> picks(heads * head_dim);
  for (size_t i = 0; i < picks.size(); ++i) {
    picks[i] = RoundDown(i, head_dim) + i % head_dim / 2 + i % 2 * head_dim / 2;
  }
  return picks;
}

// Views [rows, heads * head_dim] as [rows * heads, head_dim].
Rows ByHeads(Rows dense, size_t head_dim) {
  return Rows::Dense(dense.data, dense.count * dense.width / head_dim, head_dim);
}

// Runs each KV head as latent attention whose latent is the value, and whose shared key is the key.
// A query has zeros where it would meet the value. The cache has a layer for each KV head.
class GqaStack final : public LayerStack {
 public:
  GqaStack(const DenseConfig& config, const GqaConfig& gqa, const std::string& prefix,
           Backend& backend)
      : LayerStack(config, prefix,
                   {.layers = config.layers * gqa.key_heads,
                    .width = 2 * gqa.head_dim,
                    .window = gqa.window},
                   backend),
        gqa_(gqa) {}

  bool is_causal() const override { return true; }

 private:
  std::vector<DenseTensor> EntryTensors(size_t layer) const override {
    const size_t dim = gqa_.head_dim;
    const Shape shape = {gqa_.key_heads * dim, config().hidden};
    return {{AttentionName(layer, "k_proj"), shape, PairUp(gqa_.key_heads, dim)},
            {AttentionName(layer, "k_norm"), {dim}, PairUp(1, dim)},
            {AttentionName(layer, "v_proj"), shape}};
  }

  std::vector<DenseTensor> QueryTensors(size_t layer) const override {
    const size_t dim = gqa_.head_dim;
    const size_t width = gqa_.heads * dim;
    return {{AttentionName(layer, "q_proj"), {width, config().hidden}, PairUp(gqa_.heads, dim)},
            {AttentionName(layer, "q_norm"), {dim}, PairUp(1, dim)},
            {AttentionName(layer, "o_proj"), {config().hidden, width}}};
  }

  void LayOutAttention(Arena& arena, size_t most_rows) override {
    keys_or_values_ = arena.Take(kBatchRows, gqa_.key_heads * gqa_.head_dim);
    entries_ = arena.Take(kBatchRows, 2 * keys_or_values_.width);
    queries_ = arena.Take(most_rows, gqa_.heads * gqa_.head_dim);
    wide_queries_ = arena.Take(most_rows, 2 * queries_.width);
    attended_ = arena.Take(most_rows, queries_.width);
    windows_ = arena.Take(most_rows, gqa_.window);
  }

  void WriteEntries(const Step& step, Rows x) override {
    const size_t dim = gqa_.head_dim;
    const Rows projected = keys_or_values_.Slice(0, x.count);
    const Rows entries = entries_.Slice(0, x.count);
    backend().MatMul(Matrix(step, "k_proj"), x, projected);
    RotateInto(step, "k_norm", projected, entries);
    backend().MatMul(Matrix(step, "v_proj"), x, projected);
    backend().Copy(ByHeads(projected, dim), ByHeads(entries, 2 * dim).Columns(0, dim));
    for (size_t head = 0; head < gqa_.key_heads; ++head) {
      step.cache.Write(cache_shape(), backend(), step.layer * gqa_.key_heads + head, step.first,
                       entries.Columns(head * 2 * dim, 2 * dim));
    }
  }

  Rows Attend(const Step& step, Rows x) override {
    const size_t dim = gqa_.head_dim;
    const Rows queries = wide_queries_.Slice(0, x.count);
    const Rows attended = attended_.Slice(0, x.count);
    backend().MatMul(Matrix(step, "q_proj"), x, queries_.Slice(0, x.count));
    backend().Zero(queries);
    RotateInto(step, "q_norm", queries_.Slice(0, x.count), queries);

    size_t early = 0;  // The rows that see all from position 0 on.
    while (early < x.count && FirstSeen(step, early) == 0) ++early;
    const std::vector<Rows> windows = ListWindows(step, early, x.count);
    const size_t group = gqa_.heads / gqa_.key_heads;
    const MlaShape shape = {.heads = group, .latent_dim = dim, .shared_key_dim = dim};
    for (size_t head = 0; head < gqa_.key_heads; ++head) {
      const std::vector<const float*> blocks =
          step.cache.LayerBlocks(cache_shape(), step.layer * gqa_.key_heads + head);
      const Rows in = queries.Columns(head * group * 2 * dim, group * 2 * dim);
      const Rows out = attended.Columns(head * group * dim, group * dim);
      if (early > 0)
        backend().Attend(shape, in.Slice(0, early), step.first, blocks, out.Slice(0, early));
      size_t row = early;
      for (const Rows& seen : windows) {
        backend().AttendToChosen(shape, in.Slice(row, seen.count), seen, blocks,
                                 out.Slice(row, seen.count));
        row += seen.count;
      }
    }
    return attended;
  }

  // Normalizes and rotates each head, and copies it to the second half of its place in `wide`.
  void RotateInto(const Step& step, std::string_view norm, Rows heads, Rows wide) const {
    const size_t dim = gqa_.head_dim;
    Normalize(step, norm, ByHeads(heads, dim));
    backend().ApplyRope(step.cos_sin, dim, heads);
    backend().Copy(ByHeads(heads, dim), ByHeads(wide, 2 * dim).Columns(dim, dim));
  }

  // A window stops at a gap, whose zeros would take a share of the softmax.
  size_t FirstSeen(const Step& step, size_t row) const {
    const size_t end = step.first + row + 1;
    const size_t start = gqa_.window > 0 && end > gqa_.window ? end - gqa_.window : 0;
    return std::max(start, step.cache.first_known());
  }

  // The positions that each of those rows sees, counted from the cache's first block. Neighbouring
  // rows that see equally many are in one entry.
  std::vector<Rows> ListWindows(const Step& step, size_t first_row, size_t end_row) const {
    const size_t origin = step.cache.first_block() * kCacheBlockPositions;
    std::vector<Rows> windows;
    for (size_t row = first_row; row < end_row; ++row) {
      std::vector<float> positions;
      for (size_t position = FirstSeen(step, row); position <= step.first + row; ++position)
        positions.push_back(std::bit_cast<float>(static_cast<uint32_t>(position - origin)));
      const Rows seen = windows_.Slice(row, 1).Columns(0, positions.size());
      backend().Write(positions, seen);
      if (windows.empty() || windows.back().width != seen.width) {
        windows.push_back(seen);
      } else {
        ++windows.back().count;
      }
    }
    return windows;
  }

  GqaConfig gqa_;
  Rows keys_or_values_;  // [kBatchRows, key_heads, head_dim]
  Rows entries_;         // [kBatchRows, key_heads, 2 * head_dim]: the value, then the key.
  Rows queries_;         // [rows, heads, head_dim]
  Rows wide_queries_;    // [rows, heads, 2 * head_dim]: zeros, then the query.
  Rows attended_;        // [rows, heads, head_dim]
  Rows windows_;         // [rows, window]
};

}  // namespace

std::unique_ptr<LayerStack> MakeGqaStack(const DenseConfig& config, const std::string& prefix,
                                         Backend& backend) {
  return std::make_unique<GqaStack>(config, std::get<GqaConfig>(config.attention), prefix, backend);
}

}  // namespace deltafin
