#include "compute/gpu/indexer.h"

#include <algorithm>
#include <utility>

#include "compute/arithmetic/reference.h"

namespace deltafin::gpu {
namespace {

static_assert(kChainHeads == kIndexChainHeads && kTileOutputs == kThreads);

// The scratch memory does not bound these dispatches, which must end before a driver's watchdog.
constexpr size_t kMostIndexerGroups = 32768;

}  // namespace

void ScorePositions(const Context& context, const MlaShape& shape, Rows queries, Rows gates,
                    size_t first_position, std::span<const float* const> blocks, Rows scores) {
  const auto blocks_for = [&](size_t rows) {
    return DivideUp(first_position + rows, kBlockPositions);
  };
  DELTAFIN_ASSERT(blocks_for(scores.count) <= blocks.size());
  const bool is_bf16 = shape.cache_type == CacheType::kBf16;
  ScorePositionsArguments arguments = {.blocks = context.SendAddresses(blocks),
                                       .entry_words = Narrow(shape.cache_words()),
                                       .key_word = Narrow(shape.cache_dim() / (is_bf16 ? 2 : 1)),
                                       .heads = Narrow(shape.indexer.heads),
                                       .head_dim = Narrow(shape.indexer.head_dim),
                                       .is_bf16 = is_bf16 ? 1U : 0U};
  const size_t batch = DivideUp(kMostIndexerGroups, 2 * blocks_for(scores.count));
  ForEachBatch(scores.count, batch, [&](size_t first, size_t count) {
    arguments.queries = context.At(queries.Slice(first, count));
    arguments.gates = context.At(gates.Slice(first, count));
    arguments.scores = context.At(scores.Slice(first, count));
    arguments.first_position = Narrow(first_position + first);
    Run(context.gpu, Kernel::kScorePositions, {count, blocks_for(first + count), 2}, arguments);
  });
}

void ChoosePositions(const Context& context, Rows scores, size_t first_position, Rows chosen) {
  DELTAFIN_ASSERT(chosen.width > 0 && chosen.width <= first_position + 1);
  const size_t rounds = DivideUp(first_position + chosen.count, kRoundPositions);
  const size_t chunk_rounds = DivideUp(rounds, kThreads);
  const size_t chunks = DivideUp(rounds, chunk_rounds);
  const size_t half_bytes = RoundDown(context.scratch_bytes / 2, kDeviceAlignment);
  ChoosePositionsArguments arguments = {.earlier_tallies = context.scratch,
                                        .tallies = context.scratch + half_bytes,
                                        .top_k = Narrow(chosen.width),
                                        .chunks = Narrow(chunks),
                                        .chunk_positions = Narrow(chunk_rounds * kRoundPositions)};
  const size_t batch =
      std::min(kMostIndexerGroups, half_bytes / (kTallyWords * sizeof(uint))) / chunks;
  ForEachBatch(chosen.count, batch, [&](size_t first, size_t count) {
    arguments.scores = context.At(scores.Slice(first, count));
    arguments.chosen = context.At(chosen.Slice(first, count));
    arguments.first_position = Narrow(first_position + first);
    for (arguments.counted_bits = 0; arguments.counted_bits < 32;
         arguments.counted_bits += kDigitBits) {
      Run(context.gpu, Kernel::kCountRanks, {chunks, count}, arguments);
      std::swap(arguments.earlier_tallies, arguments.tallies);
    }
    Run(context.gpu, Kernel::kListChosen, {chunks, count}, arguments);
  });
}

}  // namespace deltafin::gpu
