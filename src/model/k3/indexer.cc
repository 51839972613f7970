#include "model/k3/indexer.h"

#include <algorithm>

#include "base/sizes.h"

namespace deltafin {

void ProjectIndexer(const Layer& layer) {
  const MlaShape& shape = layer.config.mla;
  const Workspace::Mla& space = layer.space.mla;
  const Rows keys = space.entries.Columns(shape.cache_dim(), shape.indexer.head_dim);
  layer.Project(Role::kIndexQuery, space.low_rank, space.index_queries);
  layer.Project(Role::kIndexGate, layer.space.in, space.index_gates);
  layer.Project(Role::kIndexKey, layer.space.in, keys);
  layer.backend.LayerNorm(keys, layer.Parameter(Role::kIndexKeyNorm),
                          layer.Parameter(Role::kIndexKeyBias), layer.config.norm_eps, keys);
}

// The published scores are also divided by sqrt(heads * head_dim), which changes no rank. All rows'
// scores would be quadratic in the prompt, so they are made for as many rows as fit at a time.
void RunIndexer(const Layer& layer, size_t first_row, size_t first_position,
                std::span<const float* const> blocks, Rows chosen) {
  const Workspace::Mla& space = layer.space.mla;
  const size_t stride = RoundUp(first_position + chosen.count, kCacheBlockPositions);
  const size_t batch = space.index_scores.width / stride;
  for (size_t first = 0; first < chosen.count; first += batch) {
    const size_t rows = std::min(batch, chosen.count - first);
    const size_t position = first_position + first;
    const Rows scores = {space.index_scores.row(0), rows, position + rows, stride};
    layer.backend.ScorePositions(
        layer.config.mla, space.index_queries.Slice(first_row + first, rows),
        space.index_gates.Slice(first_row + first, rows), position,
        blocks.first(DivideUp(scores.width, kCacheBlockPositions)), scores);
    layer.backend.ChoosePositions(scores, position, chosen.Slice(first, rows));
  }
}

}  // namespace deltafin
