// The scores of a tile of queries (along x) for one half (along z) of a block (along y).

#include "compute/gpu/kernels/attention.glsl"
#include "compute/gpu/kernels/tile.glsl"
#include "compute/gpu/kernels/tile_terms.glsl"

SHARED(float, peaks, 16u * kTileTokens);
SHARED(Address, all_key_rows, kTileOutputs);

// A thread takes four terms of four keys.
Address key_rows[4];

FUNCTION uint FirstFetchedKey() { return Thread() / 4u * 4u; }
FUNCTION uint FirstFetchedTerm() { return Thread() % 4u * 4u; }

FUNCTION void Fetch(uint step) {
  FetchTokenRows(step);
  UNROLL for (uint i = 0u; i < 4u; ++i) {
    fetched_outputs[i] =
        FetchFour(key_rows[i], step * kStep + FirstFetchedTerm(), args.is_bf16 != 0u);
  }
}

FUNCTION void StoreKeys(uint step) {
  vec4 keys[4];
  UNROLL for (uint i = 0u; i < 4u; ++i) {
    keys[i] = WidenFour(fetched_outputs[i], FirstFetchedTerm(), args.is_bf16 != 0u);
  }
  UNROLL for (uint i = 0u; i < 4u; ++i) {
    output_terms[OutputTerm(step, FirstFetchedTerm() + i) + FirstFetchedKey() / 4u] =
        vec4(keys[0][i], keys[1][i], keys[2][i], keys[3][i]);
  }
}

FUNCTION uint PositionOf(uint index) {
  return GroupZ() * kTileOutputs + FirstOutput(index / 4u) + index % 4u;
}

FUNCTION void WriteScores(Address cell) {
  UNROLL for (uint i = 0u; i < 16u; ++i) sums[i] = Scaled(args.scale, sums[i]);
  UNROLL for (uint i = 0u; i < 16u; ++i) {
    uint index = i / 2u;
    uint first = i % 2u * 8u + index / 4u;
    StoreFloats(EntryAt(cell, PositionOf(index), FirstToken() + i % 2u * 4u),
                vec4(sums[first][index % 4u], sums[first + 2u][index % 4u],
                     sums[first + 4u][index % 4u], sums[first + 6u][index % 4u]));
  }
}

FUNCTION void WritePeaks(Address cell) {
  UNROLL for (uint token = 0u; token < 8u; ++token) {
    uint visible = Visible(GroupX() * kTileTokens + FirstToken() + token, GroupY());
    float peak = MinusInfinity();
    UNROLL for (uint i = 0u; i < 8u; ++i) {
      if (PositionOf(i) < visible) peak = Larger(peak, sums[2u * token + i / 4u][i % 4u]);
    }
    peaks[(FirstToken() + token) * 16u + FirstOutput(0u) / 4u] = peak;
  }
  barrier();
  if (Thread() >= kTileTokens) return;
  float peak = MinusInfinity();
  // Each thread starts at another place, to keep to its own bank.
  for (uint i = 0u; i < 16u; ++i)
    peak = Larger(peak, peaks[Thread() * 16u + (Thread() / 2u + i) % 16u]);
  StoreFloat(EntryAt(cell, kCellPeaks + GroupZ(), Thread()), peak);
}

FUNCTION void main() {
  uint first_query = GroupX() * kTileTokens;
  uint visible = Visible(first_query + kTileTokens - 1u, GroupY());
  if (visible <= GroupZ() * kTileOutputs) return;
  all_key_rows[Thread()] = RowOf(args.keys, args.key_words, GroupX(), GroupY(),
                                 min(GroupZ() * kTileOutputs + Thread(), visible - 1u));
  barrier();
  UNROLL for (uint i = 0u; i < 4u; ++i) {
    token_rows[i] = HeadAt(args.queries, first_query + FetchedToken(i), args.key_dim);
    key_rows[i] = all_key_rows[FirstFetchedKey() + i];
  }
  Fetch(0u);
  ClearSums();
  bool has_work = Exists(first_query + FirstToken()) && PositionOf(0u) < visible;
  uint steps = args.key_dim / kStep;
  ROLLED for (uint step = 0u; step < steps; ++step) {
    StoreTokenRows(step);
    StoreKeys(step);
    barrier();
    Fetch(min(step + 1u, steps - 1u));
    if (has_work) MultiplyStep(step, kOwnHeads);
  }
  Address cell = CellOf(GroupX(), GroupY());
  if (has_work) WriteScores(cell);
  WritePeaks(cell);
}
