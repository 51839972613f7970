// Dot products of activations, with a thread for each chain.

SHARED(float, chains, kThreads);

FUNCTION float AddPair(uvec2 a, uvec2 b, float sum) {
  return Fma(FromBits(a[1]), FromBits(b[1]), Fma(FromBits(a[0]), FromBits(b[0]), sum));
}

// Leaves the thread's chain in `chains`. Few threads run, so each keeps many loads under way.
FUNCTION void RunChain(Address a, Address b, uint width) {
  const uint kBatch = 16;
  float sum = 0.0f;
  uint column = Thread() % kChains * 2u;
  ROLLED for (; column + (kBatch - 1u) * kGroupColumns < width; column += kBatch * kGroupColumns) {
    uvec2 left[kBatch];
    uvec2 right[kBatch];
    UNROLL for (uint i = 0u; i < kBatch; ++i) {
      left[i] = Load2(WordAt(WordAt(a, column), i * kGroupColumns));
      right[i] = Load2(WordAt(WordAt(b, column), i * kGroupColumns));
    }
    UNROLL_FOR_SPEED for (uint i = 0u; i < kBatch; ++i) sum = AddPair(left[i], right[i], sum);
  }
  for (; column < width; column += kGroupColumns) {
    sum = AddPair(Load2(WordAt(a, column)), Load2(WordAt(b, column)), sum);
  }
  chains[Thread()] = sum;
}

// Call it after a barrier.
FUNCTION float SumChains(uint first_thread) {
  float sum = chains[first_thread];
  for (uint i = 1u; i < kChains; ++i) sum = Add(sum, chains[first_thread + i]);
  return sum;
}
