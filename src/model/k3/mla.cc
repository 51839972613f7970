#include <algorithm>

#include "base/sizes.h"
#include "model/k3/indexer.h"
#include "model/k3/layer.h"

namespace deltafin {
namespace {

// The modeling code gives these two norms their class's default, not the config's eps.
constexpr float kLowRankNormEps = 1e-6F;

}  // namespace

// Consecutive rows of one sequence, which attend in the same way.
struct MlaLayer::Stretch {
  size_t first_row = 0;  // In the batch.
  size_t rows = 0;
  size_t position = 0;  // Of the first row.
  bool is_sparse = false;
  std::vector<float*> blocks;  // The layer's KV cache, up to the last row.

  Rows Of(Rows batch) const { return batch.Slice(first_row, rows); }
};

void MlaLayer::Run(const Layer& layer) {
  const Rows x = layer.space.in;
  const Workspace::Mla& space = layer.space.mla;
  Backend& backend = layer.backend;

  if (layer.config.mla_query_rank > 0) {
    layer.Project(Role::kQueryDown, x, space.low_rank);
    backend.RmsNorm(space.low_rank, layer.Parameter(Role::kQueryNorm), kLowRankNormEps,
                    space.low_rank);
    layer.Project(Role::kQuery, space.low_rank, space.queries);
  } else {
    layer.Project(Role::kQuery, x, space.queries);
  }

  const MlaShape& shape = layer.config.mla;
  layer.Project(Role::kLatent, x, space.entries.Columns(0, shape.cache_dim()));
  const Rows latent = space.entries.Columns(0, shape.latent_dim);
  backend.RmsNorm(latent, layer.Parameter(Role::kLatentNorm), kLowRankNormEps, latent);
  if (shape.is_sparse()) ProjectIndexer(layer);
  for (const PlacedSegment& placed : layer.segments) AppendToCache(layer, placed);

  layer.weights.spine().Lease({layer.index, Role::kExpansion}, [&](const WeightView& expansion) {
    for (size_t first = 0; first < x.count; first += space.absorbed.count) {
      if (layer.request.cancellation != nullptr) layer.request.cancellation->ThrowIfRequested();
      AttendBatch(layer, expansion, first, std::min(space.absorbed.count, x.count - first));
    }
  });

  if (layer.config.mla_output_gate) {
    layer.Project(Role::kGate, x, space.gate);
    backend.GateWithSigmoid(space.gate, space.heads);
  }
  layer.Project(Role::kAttentionOut, space.heads, layer.space.out);
}

void MlaLayer::AppendToCache(const Layer& layer, const PlacedSegment& placed) {
  const MlaShape& shape = layer.config.mla;
  const SequenceState& state = *placed.segment.state;
  const std::vector<float*> blocks = state.CacheBlocks(layer.index);
  const Rows entries = layer.space.mla.entries.Slice(placed.first_row, placed.segment.rows.size());
  for (size_t row = 0; row < entries.count;) {
    const size_t position = state.length() + row;
    const size_t within = position % kCacheBlockPositions;
    const size_t rows = std::min(kCacheBlockPositions - within, entries.count - row);
    const Rows cached = Rows::Dense(blocks[position / kCacheBlockPositions], 0, shape.cache_words())
                            .Slice(within, rows);
    if (shape.cache_type == CacheType::kF32) {
      layer.backend.Copy(entries.Slice(row, rows), cached);
    } else {
      layer.backend.RoundToBf16(entries.Slice(row, rows), cached);
    }
    row += rows;
  }
}

// Cuts a batch of rows where the sequence changes, and where its rows come to see more positions
// than the indexer would choose.
std::vector<MlaLayer::Stretch> MlaLayer::CutBatch(const Layer& layer, size_t first, size_t rows) {
  const MlaShape& shape = layer.config.mla;
  std::vector<Stretch> stretches;
  for (const PlacedSegment& placed : layer.segments) {
    const SequenceState& state = *placed.segment.state;
    const size_t end = std::min(first + rows, placed.first_row + placed.segment.rows.size());
    for (size_t row = std::max(first, placed.first_row); row < end;) {
      Stretch stretch = {row - first, end - row, state.length() + (row - placed.first_row)};
      if (shape.is_sparse()) {
        const size_t top_k = shape.indexer.top_k;
        stretch.is_sparse = stretch.position >= top_k;
        if (!stretch.is_sparse) stretch.rows = std::min(stretch.rows, top_k - stretch.position);
      }
      stretch.blocks = state.CacheBlocks(layer.index);
      stretch.blocks.resize(DivideUp(stretch.position + stretch.rows, kCacheBlockPositions));
      row += stretch.rows;
      stretches.push_back(std::move(stretch));
    }
  }
  return stretches;
}

// Keys and values are never formed: the queries are carried into the latent space instead, and the
// averaged latents out of it.
void MlaLayer::AttendBatch(const Layer& layer, const WeightView& expansion, size_t first,
                           size_t rows) {
  const MlaShape& shape = layer.config.mla;
  const Workspace::Mla& space = layer.space.mla;
  Backend& backend = layer.backend;
  const std::vector<Stretch> stretches = CutBatch(layer, first, rows);
  for (const Stretch& part : stretches) {
    if (!part.is_sparse) continue;
    RunIndexer(layer, first + part.first_row, part.position, part.blocks, part.Of(space.chosen));
  }
  backend.AbsorbQueries(shape, expansion, space.queries.Slice(first, rows),
                        space.absorbed.Slice(0, rows));
  for (const Stretch& part : stretches) {
    const Rows queries = part.Of(space.absorbed);
    const Rows attended = part.Of(space.attended);
    if (part.is_sparse) {
      backend.AttendToChosen(shape, queries, part.Of(space.chosen), part.blocks, attended);
    } else {
      backend.Attend(shape, queries, part.position, part.blocks, attended);
    }
  }
  backend.ExpandValues(shape, expansion, space.attended.Slice(0, rows),
                       space.heads.Slice(first, rows));
}

}  // namespace deltafin
