// Merges the blocks of a query in order. A thread makes four values. Between batches of blocks, the
// sums wait in the result, and each thread's peak and total in the scratch memory.

#include "compute/gpu/kernels/attention.glsl"

CONSTANT uint kBatch = 4;

FUNCTION void main() {
  uint query = ThreadOfGrid() / (args.value_dim / 4u);
  uint column = ThreadOfGrid() % (args.value_dim / 4u) * 4u;
  uint all_blocks = DivideUp(PositionsOf(query), kBlockPositions);
  if (!Exists(query) || all_blocks <= args.first_block) return;
  uint blocks = min(all_blocks - args.first_block, args.block_count);
  uint place = query % kTileTokens;
  Address result = WordAt(HeadAt(args.result, query, args.value_dim), column);
  Address saved = WordAt(args.scratch, 2u * ThreadOfGrid());

  float peak = 0.0f;
  float total = 0.0f;
  vec4 sum = vec4(0.0f, 0.0f, 0.0f, 0.0f);
  if (args.first_block != 0u) {
    peak = LoadFloat(saved);
    total = LoadFloat(WordAt(saved, 1u));
    sum = LoadFloats(result);
  }
  ROLLED for (uint first = 0u; first < blocks; first += kBatch) {
    float peaks[kBatch];
    float totals[kBatch];
    vec4 sums[kBatch];
    UNROLL for (uint i = 0u; i < kBatch; ++i) {
      uint block = min(first + i, blocks - 1u);
      Address cell = CellOf(query / kTileTokens, block);
      peaks[i] = PeakOf(cell, place, Visible(query, block));
      totals[i] = LoadFloat(EntryAt(cell, kCellTotals, place));
      sums[i] = LoadFloats(SumsAt(cell, place, column));
    }
    UNROLL_FOR_SPEED for (uint i = 0u; i < kBatch; ++i) {
      if (args.first_block + first + i == 0u) {
        peak = peaks[i];
        total = totals[i];
        sum = sums[i];
      } else if (first + i < blocks) {
        float highest = Larger(peak, peaks[i]);
        float kept = Exponentiate(Sub(peak, highest));
        float added = Exponentiate(Sub(peaks[i], highest));
        peak = highest;
        total = Fma(added, totals[i], Mul(kept, total));
        sum = AddScaled(added, sums[i], Scaled(kept, sum));
      }
    }
  }
  bool is_last = args.first_block + blocks == all_blocks;
  StoreFloats(result, is_last ? Scaled(Reciprocal(total), sum) : sum);
  if (!is_last) Store2(saved, uvec2(BitsOf(peak), BitsOf(total)));
}
