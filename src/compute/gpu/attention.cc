#include "compute/gpu/attention.h"

#include <algorithm>
#include <vector>

#include "base/fail.h"
#include "compute/arithmetic/reference.h"
#include "compute/arithmetic/scalar.h"
#include "compute/gpu/rowwise.h"

namespace deltafin::gpu {
namespace {

static_assert(kBlockPositions == kCacheBlockPositions && kBlockPositions == 2 * kTileOutputs);
static_assert(kNanMark == kNanPosition);

float InverseSqrtOf(size_t dim) { return scalar::InverseSqrt(static_cast<float>(dim)); }

// Takes as many queries at once as the scratch memory has cells for against all of their blocks, so
// that only a very long context needs several batches of blocks.
void AttendInBatches(const Context& context, AttentionArguments arguments, size_t tokens) {
  const size_t value_dim = arguments.value_dim;
  const size_t saved_bytes = kTileTokens * value_dim / 2 * sizeof(float);
  const size_t cell_bytes = kTileTokens * (kCellSums + value_dim) * sizeof(float);
  const bool has_lists = arguments.chosen != 0;
  const auto blocks_of = [&](size_t token) {
    return (arguments.first_position + arguments.is_causal * token) / kBlockPositions + 1;
  };
  const size_t token_queries =
      has_lists ? DivideUp(arguments.heads, kListTileHeads) * kTileTokens : arguments.heads;
  const size_t all_queries = tokens * token_queries;
  const size_t most_tiles = kMostThreads / (kTileTokens * value_dim / 4);
  const size_t tiles = EvenShare(
      DivideUp(all_queries, kTileTokens),
      std::clamp<size_t>(context.scratch_bytes / (saved_bytes + blocks_of(tokens - 1) * cell_bytes),
                         1, most_tiles));
  const size_t most_blocks = (context.scratch_bytes / tiles - saved_bytes) / cell_bytes;

  arguments.scratch = context.scratch;
  ForEachBatch(all_queries, tiles * kTileTokens, [&](size_t first, size_t queries) {
    arguments.first_query = Narrow(first);
    arguments.query_count = Narrow(queries);
    const size_t own_tiles = DivideUp(queries, kTileTokens);
    const size_t blocks = blocks_of((first + queries - 1) / token_queries);
    ForEachBatch(blocks, most_blocks, [&](size_t first_block, size_t count) {
      arguments.first_block = Narrow(first_block);
      arguments.block_count = Narrow(count);
      Run(context.gpu, has_lists ? Kernel::kChosenScores : Kernel::kAttentionScores,
          {own_tiles, count, 2}, arguments);
      Run(context.gpu, has_lists ? Kernel::kChosenValues : Kernel::kAttentionValues,
          {own_tiles, count, DivideUp(value_dim, kTileOutputs)}, arguments);
      Run(context.gpu, has_lists ? Kernel::kChosenMerge : Kernel::kAttentionMerge,
          {GroupsFor(queries * value_dim / 4)}, arguments);
    });
  });
}

// All but which positions the queries see.
AttentionArguments ArgumentsForCache(const Context& context, const MlaShape& shape, Rows queries,
                                     std::span<const float* const> blocks, Rows out) {
  return {.queries = context.At(queries),
          .result = context.At(out),
          .blocks = context.SendAddresses(blocks),
          .key_words = Narrow(shape.cache_words()),
          .value_words = Narrow(shape.cache_words()),
          .heads = Narrow(shape.heads),
          .key_dim = Narrow(shape.cache_dim()),
          .value_dim = Narrow(shape.latent_dim),
          .is_bf16 = shape.cache_type == CacheType::kBf16 ? 1U : 0U,
          .scale = InverseSqrtOf(shape.query_dim())};
}

}  // namespace

// All that does not depend on the state is prepared for many tokens at once.
void RunKda(const Context& context, const KdaShape& shape, const KdaWeights& weights,
            const KdaInputs& inputs, float* state, Rows out) {
  const uint width = Narrow(shape.width());
  const uint heads = Narrow(shape.heads);
  const uint head_dim = Narrow(shape.head_dim);
  const uint columns = kThreads / Narrow(head_dim / kKdaChainKeys);
  if (columns == 0) {
    Fail(ErrorKind::kUnsupported, "a GPU takes KDA heads of up to {} values; use --device cpu",
         kThreads * kKdaChainKeys);
  }
  const RowsAt steps = {context.scratch,
                        (4 * shape.width() + RoundUp(shape.heads, kWidthStep)) * sizeof(float)};
  // One step stays spare, since Mesa 26's lavapipe loads from the one after a loop's last.
  const size_t batch =
      std::min<size_t>({context.scratch_bytes / steps.stride_bytes - 1, kMostThreads / width,
                        kMostLoopRounds / (2 + 2 * head_dim / kKdaChainKeys)});
  ForEachBatch(out.count, batch, [&](size_t first, size_t count) {
    const auto at = [&](Rows rows) { return context.At(rows.Slice(first, count)); };
    const uint tokens = Narrow(count);
    const size_t groups = GroupsFor(count * width);
    const KdaConvolveArguments convolve = {
        .projections = {at(inputs.q), at(inputs.k), at(inputs.v)},
        .steps = steps,
        .taps = context.At(weights.conv),
        .history = context.At(state) + shape.matrix_values() * sizeof(float),
        .tokens = tokens,
        .width = width,
        .tap_count = Narrow(shape.conv_taps)};
    Run(context.gpu, Kernel::kKdaConvolve, {groups, 3}, convolve);
    Run(context.gpu, Kernel::kKdaShiftHistory, {GroupsFor(width), 3}, convolve);
    Run(context.gpu, Kernel::kKdaDecay, {groups},
        KdaDecayArguments{at(inputs.decay), at(inputs.beta), steps, context.At(weights.decay_rate),
                          context.At(weights.decay_bias), tokens, width, head_dim,
                          shape.lower_bound ? 1U : 0U, shape.lower_bound.value_or(0)});
    Normalize(context, {.x = steps,
                        .result = steps,
                        .tokens = tokens,
                        .vectors = 2 * heads,
                        .width = head_dim,
                        .eps = kKdaLengthEps,
                        .first_length = InverseSqrtOf(head_dim)});
    Run(context.gpu, Kernel::kKdaRecurrence, {DivideUp(head_dim, columns), heads},
        KdaRecurrenceArguments{steps, at(out), context.At(state), tokens, width, head_dim,
                               columns});
  });
  Normalize(context, {.x = context.At(out),
                      .result = context.At(out),
                      .weight = context.At(weights.norm),
                      .tokens = Narrow(out.count),
                      .vectors = heads,
                      .width = head_dim,
                      .eps = shape.norm_eps});
}

void Attend(const Context& context, const MlaShape& shape, Rows queries, size_t first_position,
            std::span<const float* const> blocks, Rows out) {
  DELTAFIN_ASSERT(first_position + out.count <= blocks.size() * kCacheBlockPositions);
  AttentionArguments arguments = ArgumentsForCache(context, shape, queries, blocks, out);
  arguments.first_position = Narrow(first_position);
  arguments.is_causal = 1;
  AttendInBatches(context, arguments, queries.count);
}

void AttendToChosen(const Context& context, const MlaShape& shape, Rows queries, Rows chosen,
                    std::span<const float* const> blocks, Rows out) {
  // All ones are NaN in both types of cache. The entry is sent along with the blocks' addresses.
  const Address nan_entry = context.ring.Stage<uint>(std::vector(shape.cache_words(), ~0U));
  AttentionArguments arguments = ArgumentsForCache(context, shape, queries, blocks, out);
  arguments.keys = arguments.values = nan_entry;
  arguments.chosen = context.At(chosen.data);
  arguments.chosen_words = Narrow(chosen.stride);
  arguments.first_position = Narrow(chosen.width - 1);
  AttendInBatches(context, arguments, queries.count);
}

void AttendToAll(const Context& context, size_t head_dim, Rows queries, Rows keys, Rows values,
                 Rows out) {
  for (size_t column = 0; column < queries.width; column += head_dim) {
    const auto head = [&](Rows rows) { return context.At(rows.Columns(column, head_dim)); };
    AttendInBatches(context,
                    {.queries = head(queries),
                     .result = head(out),
                     .keys = head(keys).start,
                     .values = head(values).start,
                     .key_words = Narrow(keys.stride),
                     .value_words = Narrow(values.stride),
                     .heads = 1,
                     .key_dim = Narrow(head_dim),
                     .value_dim = Narrow(head_dim),
                     .first_position = Narrow(keys.count - 1),
                     .scale = InverseSqrtOf(head_dim)},
                    queries.count);
  }
}

}  // namespace deltafin::gpu
