// What the kernels of attention share. Queries and blocks count from the first of the arguments.

ARGUMENTS(AttentionArguments);

// A query beyond the last repeats it.
FUNCTION uint QueryNumber(uint query) {
  return args.first_query + min(query, args.query_count - 1u);
}

FUNCTION Address HeadAt(RowsAt rows, uint query, uint head_dim) {
  return ValueAt(rows, QueryNumber(query) / args.heads, QueryNumber(query) % args.heads * head_dim);
}

FUNCTION uint PositionsOf(uint query) {
  return args.first_position + args.is_causal * (QueryNumber(query) / args.heads) + 1u;
}

// How many of the block's positions the query sees.
FUNCTION uint Visible(uint query, uint block) {
  uint start = (args.first_block + block) * kBlockPositions;
  return min(max(PositionsOf(query), start) - start, kBlockPositions);
}

FUNCTION RowsAt BlockOf(RowsAt rows, uint block) {
  uint number = args.first_block + block;
  RowsAt positions = {args.blocks == 0u ? ValueAt(rows, number * kBlockPositions, 0u)
                                        : LoadAddress(WordAt(args.blocks, 2u * number)),
                      rows.stride_bytes};
  return positions;
}

// A cell is [kCellSums, kTileTokens], and then [kTileTokens, value_dim].
FUNCTION Address CellOf(uint tile, uint block) {
  uint cell = tile * args.block_count + block;
  return WordAt(args.scratch, args.query_count * args.value_dim / 2u +
                                  cell * (kCellSums + args.value_dim) * kTileTokens);
}
FUNCTION Address EntryAt(Address cell, uint entry, uint place) {
  return WordAt(cell, entry * kTileTokens + place);
}
FUNCTION Address SumsAt(Address cell, uint place, uint column) {
  return WordAt(cell, kCellSums * kTileTokens + place * args.value_dim + column);
}

FUNCTION float PeakOf(Address cell, uint place, uint visible) {
  float first = LoadFloat(EntryAt(cell, kCellPeaks, place));
  float second = LoadFloat(EntryAt(cell, kCellPeaks + 1u, place));
  return visible > kTileOutputs ? Larger(first, second) : first;
}
