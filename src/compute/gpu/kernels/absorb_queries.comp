// Backend::AbsorbQueries, over weights in BF16.

ARGUMENTS(AbsorbArguments);

#include "compute/gpu/kernels/tile.glsl"
#include "compute/gpu/kernels/tile_terms.glsl"

FUNCTION Address QueryOf(uint token) {
  return ValueAt(args.queries, token, GroupZ() * (args.key_dim + args.shared_key_dim));
}
FUNCTION Address ResultOf(uint token) {
  return ValueAt(args.result, token, GroupZ() * (args.latent_dim + args.shared_key_dim));
}

FUNCTION void Fetch(uint step) {
  uint64_t row_bytes = 2u * args.latent_dim;
  RowsAt rows = {args.weights + row_bytes * (GroupZ() * args.head_rows), row_bytes};
  FetchTokenRows(step);
  UNROLL for (uint i = 0u; i < 4u; ++i) {
    FetchTermRow(i, ValueAt(rows, step * kStep + FetchedTerm(i), 0u), GroupY() * kTileOutputs,
                 args.latent_dim, true);
  }
}

FUNCTION void StoreWeights(uint step) {
  UNROLL for (uint i = 0u; i < 4u; ++i) {
    vec4 values = WidenFour(fetched_outputs[i], FetchedOutput(), true);
    uint row = GroupZ() * args.head_rows + step * kStep + FetchedTerm(i);
    if (args.row_scales != 0u) values = Scaled(LoadFloat(WordAt(args.row_scales, row)), values);
    StoreTermRow(step, i, values);
  }
}

FUNCTION void CopySharedKeys(uint first_token) {
  uint count = min(kTileTokens, args.tokens - first_token) * args.shared_key_dim;
  for (uint i = Thread(); i < count; i += kThreads) {
    uint token = first_token + i / args.shared_key_dim;
    uint column = i % args.shared_key_dim;
    Store(WordAt(ResultOf(token), args.latent_dim + column),
          Load(WordAt(QueryOf(token), args.key_dim + column)));
  }
}

FUNCTION void main() {
  uint first_token = GroupX() * kTileTokens;
  UNROLL for (uint i = 0u; i < 4u; ++i) {
    token_rows[i] = QueryOf(min(first_token + FetchedToken(i), args.tokens - 1u));
  }
  Fetch(0u);
  if (GroupY() == 0u) CopySharedKeys(first_token);
  ClearSums();
  uint steps = args.key_dim / kStep;
  ROLLED for (uint step = 0u; step < steps; ++step) {
    StoreTokenRows(step);
    StoreWeights(step);
    barrier();
    Fetch(min(step + 1u, steps - 1u));
    if (first_token + FirstToken() < args.tokens) MultiplyStep(step, 8u);
  }
  UNROLL for (uint i = 0u; i < 16u; ++i) {
    uint token = first_token + FirstToken() + i / 2u;
    uint column = GroupY() * kTileOutputs + FirstOutput(i % 2u);
    if (token < args.tokens && column < args.latent_dim) {
      StoreFloats(WordAt(ResultOf(token), column), sums[i]);
    }
  }
}
