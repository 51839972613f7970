// Turns the scores of a tile of queries (along x) for a block (along y) into weights, and sums a
// tile of the values' columns (along z) by them.

#include "compute/gpu/kernels/attention.glsl"
#include "compute/gpu/kernels/tile.glsl"
#include "compute/gpu/kernels/tile_terms.glsl"

SHARED(Address, value_rows, kBlockPositions);

Address cell;
uint most_visible;
vec4 peaks;  // Of the four queries whose scores the thread fetches.
uvec4 fetched_scores[2];

FUNCTION uint VisibleTo(uint place) { return Visible(GroupX() * kTileTokens + place, GroupY()); }

FUNCTION void Fetch(uint step) {
  UNROLL for (uint i = 0u; i < 2u; ++i) {
    fetched_scores[i] = Load4(EntryAt(cell, step * kStep + 8u * i, 4u * Thread()));
  }
  UNROLL for (uint i = 0u; i < 4u; ++i) {
    FetchTermRow(i, value_rows[step * kStep + FetchedTerm(i)], GroupZ() * kTileOutputs,
                 args.value_dim, args.is_bf16 != 0u);
  }
}

FUNCTION void StoreTerms(uint step) {
  UNROLL_FOR_SPEED for (uint i = 0u; i < 2u; ++i) {
    vec4 weights = FromBits4(fetched_scores[i]);
    UNROLL_FOR_SPEED for (uint j = 0u; j < 4u; ++j) weights[j] =
        Exponentiate(Sub(weights[j], peaks[j]));
    token_terms[TokenTerm(step, Thread() / 16u + 8u * i) + Thread() % 16u] = weights;
  }
  UNROLL for (uint i = 0u; i < 4u; ++i) {
    StoreTermRow(step, i, WidenFour(fetched_outputs[i], FetchedOutput(), args.is_bf16 != 0u));
  }
}

// Unseen positions must be skipped and not just given no weight, since they may hold NaN.
FUNCTION void MultiplyVisible(uint step) {
  uint visible[8];
  UNROLL for (uint token = 0u; token < 8u; ++token) visible[token] =
      VisibleTo(FirstToken() + token);
  uint end = min((step + 1u) * kStep, visible[7]);
  ROLLED for (uint term = 0u; step * kStep + term < end; ++term) {
    ReadTerm(step, term);
    UNROLL for (uint i = 0u; i < 64u; ++i) {
      if (step * kStep + term < visible[i / 8u]) AddProduct(i / 8u, i % 8u);
    }
  }
}

FUNCTION void main() {
  most_visible = VisibleTo(kTileTokens - 1u);
  if (most_visible == 0u) return;
  cell = CellOf(GroupX(), GroupY());
  UNROLL for (uint first = 0u; first < kBlockPositions; first += kThreads) {
    value_rows[first + Thread()] = RowOf(args.values, args.value_words, GroupX(), GroupY(),
                                         min(first + Thread(), most_visible - 1u));
  }
  barrier();
  Fetch(0u);
  UNROLL for (uint i = 0u; i < 4u; ++i) {
    uint place = Thread() % 16u * 4u + i;
    peaks[i] = PeakOf(cell, place, VisibleTo(place));
  }
  uint first_column = GroupZ() * kTileOutputs;
  bool has_work = Exists(GroupX() * kTileTokens + FirstToken()) &&
                  first_column + FirstOutput(0u) < args.value_dim;
  uint least_visible = VisibleTo(FirstToken());
  // The first tile of columns also adds up each query's weights.
  bool has_total = GroupZ() == 0u && Thread() < kTileTokens;
  uint counted = has_total ? VisibleTo(Thread()) : 0u;
  float total = 0.0f;

  ClearSums();
  ROLLED for (uint step = 0u; step * kStep < most_visible; ++step) {
    StoreTerms(step);
    barrier();
    Fetch(min(step + 1u, (most_visible - 1u) / kStep));
    if (step * kStep < counted) {
      UNROLL_FOR_SPEED for (uint term = 0u; term < kStep; ++term) {
        float weight = token_terms[TokenTerm(step, term) + Thread() / 4u][Thread() % 4u];
        if (step * kStep + term < counted) total = Add(total, weight);
      }
    }
    if (has_work && (step + 1u) * kStep <= least_visible) {
      MultiplyStep(step, kOwnHeads);
    } else if (has_work) {
      MultiplyVisible(step);
    }
  }

  if (has_total) StoreFloat(EntryAt(cell, kCellTotals, Thread()), total);
  UNROLL for (uint i = 0u; i < 16u; ++i) {
    uint column = first_column + FirstOutput(i % 2u);
    if (has_work && column < args.value_dim) {
      StoreFloats(SumsAt(cell, FirstToken() + i / 2u, column), sums[i]);
    }
  }
}
