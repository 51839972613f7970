// What the kernels of attention share. Queries and blocks count from the first of the arguments.
// In variant 1, each token has a list of positions, whose places then stand in for positions.

ARGUMENTS(AttentionArguments);

CONSTANT bool kHasLists = kVariant0 == 1u;
// Of every eight queries, this many are heads, and the rest padding.
CONSTANT uint kOwnHeads = kHasLists ? kListHeads : 8u;

// A query beyond the last repeats it.
FUNCTION uint QueryNumber(uint query) {
  return args.first_query + min(query, args.query_count - 1u);
}

FUNCTION uint TokenQueries() {
  return kHasLists ? DivideUp(args.heads, kListTileHeads) * kTileTokens : args.heads;
}

FUNCTION uint TokenOf(uint query) { return QueryNumber(query) / TokenQueries(); }

// That of padding is beyond the last.
FUNCTION uint HeadOf(uint query) {
  uint place = QueryNumber(query) % TokenQueries();
  if (!kHasLists) return place;
  return place % 8u < kOwnHeads ? place / 8u * kOwnHeads + place % 8u : args.heads;
}

FUNCTION bool Exists(uint query) {
  return query < args.query_count && (!kHasLists || HeadOf(query) < args.heads);
}

FUNCTION Address HeadAt(RowsAt rows, uint query, uint head_dim) {
  return ValueAt(rows, TokenOf(query), min(HeadOf(query), args.heads - 1u) * head_dim);
}

FUNCTION uint PositionsOf(uint query) {
  return args.first_position + (kHasLists ? 0u : args.is_causal * TokenOf(query)) + 1u;
}

// How many of the block's positions the query sees.
FUNCTION uint Visible(uint query, uint block) {
  uint start = (args.first_block + block) * kBlockPositions;
  return min(max(PositionsOf(query), start) - start, kBlockPositions);
}

// A key or a value that a tile sees, by its place in a block.
FUNCTION Address RowOf(Address start, uint stride_words, uint tile, uint block, uint place) {
  uint position = (args.first_block + block) * kBlockPositions + place;
  if (kHasLists) {
    RowsAt lists = {args.chosen, Address(args.chosen_words) * 4u};
    position = Load(ValueAt(lists, TokenOf(tile * kTileTokens), position));
    if (position == kNanMark) return start;
  }
  RowsAt rows = {start, Address(stride_words) * 4u};
  if (args.blocks == 0u) return ValueAt(rows, position, 0u);
  rows.start = LoadAddress(WordAt(args.blocks, position / kBlockPositions * 2u));
  return ValueAt(rows, position % kBlockPositions, 0u);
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
