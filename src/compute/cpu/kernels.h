#pragma once

// The arithmetic of the CPU back end. Each kernel runs on the calling thread, which must be in
// KernelFloatMode, and takes widths that are multiples of kWidthStep unless noted.

#include <algorithm>
#include <cstddef>
#include <span>
#include <vector>

#include "base/sizes.h"
#include "compute/arithmetic/reference.h"
#include "compute/backend.h"
#include "tensor/vector_targets.h"

namespace deltafin::cpu {

// A whole number of tiles on every target. Ranges of weight rows are fastest in multiples of it.
inline constexpr size_t kPanelRows = 48;

// Up to this many input rows, the weights are read straight through, without blocks. Multiples of
// kStreamedRows are then whole tiles too.
inline constexpr size_t kStreamedInputs = 2;
inline constexpr size_t kStreamedRows = 12;

// The most that a kernel takes of its thread's stack.
inline constexpr size_t kKernelStackBytes = 48 * kKiB;

// With many inputs, a product reorders up to this many groups of kWidthStep columns at a time.
inline constexpr size_t kBlockGroups = 32;
inline constexpr size_t kReorderedValues = kDotChains * (kBlockGroups * kPanelRows + 16);

// A thread's scratch for `multiply`: the reordered weights, and the chains of a panel against some
// inputs. Wide models get three panels against 64, which with the inputs fill most of a 2 MiB
// cache.
inline size_t ProductScratchValues(size_t widest_row) {
  return kReorderedValues + kDotChains * kPanelRows * std::clamp<size_t>(widest_row / 64, 16, 192);
}

// A thread's room for decoded groups of an expert: three panels of K3's rows, or fewer of wider
// ones, and the rest of the streams in which they start and end.
inline size_t DecodedGroups(size_t widest_row) {
  const size_t row_groups = DivideUp(widest_row, kMxfp4Group);
  constexpr size_t kK3RowGroups = 3584 / kMxfp4Group;
  const size_t groups = std::max(row_groups, 3 * kPanelRows * std::min(row_groups, kK3RowGroups));
  return RoundUp(groups, kStreamGroups) + kStreamGroups;
}

// The rows that one call of `pack_rows` takes. They share cache lines when packed.
inline constexpr size_t kRowsPackedTogether = 8;

// Input rows in the order in which `multiply` reads them: count * width values in all.
struct PackedRows {
  float* data = nullptr;
  size_t count = 0;
  size_t width = 0;
  Encoding encoding = Encoding::kBf16;  // The encoding of the weights that they multiply.

  // Up to `most` rows from `first`, which must start a tile.
  PackedRows Part(size_t first, size_t most) const {
    return {data + first * width, std::min(most, count - first), width, encoding};
  }
};

// Heads that are attended together, one in each vector lane.
inline constexpr size_t kHeadGroup = 32;

// The attention of a group of heads over some positions, before the division by `totals`.
struct PartialAttention {
  float* peaks = nullptr;    // [kHeadGroup]: the highest score.
  float* totals = nullptr;   // [kHeadGroup]: the sum of exp(score - peak).
  float* latents = nullptr;  // [heads, latent_dim]: the sum of exp(score - peak) * latent.
};

struct AttentionBlock {
  const float* queries = nullptr;  // [cache_dim, kHeadGroup]
  size_t heads = 0;                // At most kHeadGroup.
  size_t positions = 0;            // From 1 to kCacheBlockPositions.
  // The address of each position's key and value, in the cache's type.
  const float* const* keys = nullptr;
  const float* const* values = nullptr;
};

// A BF16 cache is widened for scoring, this many positions at a time.
inline constexpr size_t kWidenedPositions = 8;

inline size_t ScoreScratchValues(const MlaShape& shape) {
  return kCacheBlockPositions * kHeadGroup +
         (shape.cache_type == CacheType::kBf16 ? kWidenedPositions * shape.cache_dim() : 0);
}

// The indexer's keys are transposed for scoring, up to this many positions at a time.
inline constexpr size_t kTransposedKeys = 32;

// Some rows of a ScorePositions, against consecutive blocks of the cache.
struct IndexBatch {
  Rows queries, gates;
  std::span<const float* const> blocks;
  Rows scores;  // Its width is the positions to score. It is written up to the next whole block.
};

// A score's rank is a 32-bit number that orders it as ChoosePositions does. The rank of the worst
// chosen score is found a digit at a time, from the top.
inline constexpr size_t kRankDigits = 2048;

// The ranks that have `known_bits` under `known_mask`, and the place of their next digit.
struct RankRange {
  uint32_t known_bits = 0;
  uint32_t known_mask = 0;
  int shift = 0;
};

// Scratch values that `run_kda_head` needs for each channel of a head: five vectors of two tokens.
inline constexpr size_t kKdaScratchPerChannel = 10;

struct Kernels {
  void (*add)(const float* x, size_t width, float* sum);
  // out = factor * x. `out` may be `x`.
  void (*scale)(float factor, const float* x, size_t width, float* out);
  // sum += factor * x
  void (*add_scaled)(float factor, const float* x, size_t width, float* sum);
  float (*dot)(const float* a, const float* b, size_t width);
  // Takes any width.
  void (*sigmoid)(float* x, size_t width);
  void (*gate_with_sigmoid)(const float* gate, size_t width, float* x);
  void (*activate)(const Activation& activation, float* gate, const float* up, size_t width);
  void (*gelu)(Gelu kind, float* x, size_t width);
  void (*rms_norm)(const float* x, const float* weight, float eps, size_t width, float* out);
  void (*layer_norm)(const float* x, const float* weight, const float* bias, float eps,
                     size_t width, float* out);
  void (*rotate_pairs)(const float* cos_sin, size_t width, float* x);

  // Stores x[i] + column as row i of `packed`, for the kRowsPackedTogether rows from `first`.
  void (*pack_rows)(const float* const* x, size_t column, size_t first, const PackedRows& packed);
  // out[i][out_column + r] = dot(row i of x, row first_row + r of the weights), for r below `rows`.
  void (*multiply)(const WeightView& weights, size_t first_row, size_t rows, const PackedRows& x,
                   float* const* out, size_t out_column, std::span<float> scratch);
  // out = x W, where W is x.width rows of spine weights from `first_row`. `x` may have any width.
  // `scratch` is [x.width, kWidthStep].
  void (*combine_weight_rows)(const WeightView& weights, size_t first_row, Rows x, float* scratch,
                              Rows out);

  void (*run_kda_head)(const KdaShape& shape, const KdaWeights& weights, const KdaInputs& inputs,
                       size_t head, float* state, float* scratch, Rows out);
  // `scores` is scratch of ScoreScratchValues.
  void (*attend_block)(const MlaShape& shape, const AttentionBlock& block, float* scores,
                       const PartialAttention& out);
  void (*merge_attention)(const PartialAttention& next, size_t heads, size_t latent_dim,
                          const PartialAttention& merged);
  // Divides the latents by their totals.
  void (*finish_attention)(size_t heads, size_t latent_dim, const PartialAttention& merged);

  // `scratch` is [the indexer's head_dim, kTransposedKeys].
  void (*score_positions)(const MlaShape& shape, const IndexBatch& batch, float* scratch);
  // Sets `counts` [kRankDigits] to how many of the scores in the range have each next digit. This
  // and the next take any number of scores.
  void (*count_digits)(std::span<const float> scores, const RankRange& range, uint32_t* counts);
  // Lists the positions of at least `least_rank`, but for the first `dropped_ties` of just that
  // rank.
  void (*list_best)(std::span<const float> scores, uint32_t first_position, uint32_t least_rank,
                    size_t dropped_ties, uint32_t* chosen);
};

// The kernels for each instruction set that this CPU has, best first. There may be none.
std::vector<VectorTarget<Kernels>> RunnableKernels();

}  // namespace deltafin::cpu
