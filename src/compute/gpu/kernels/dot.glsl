// Dot products of activations. A vector's threads bring it through shared memory together, and the
// first of them run its chains. The includer defines kOperands: with 1 the vector meets itself, and
// with 2 a second set of chains also multiplies it by another.

CONSTANT uint kThreadQuads = 4;
CONSTANT uint kOperandPairs = 2u * kThreadQuads * kThreads;
CONSTANT uint kPairs = kOperands * kOperandPairs;
SHARED(uvec2, pairs, kPairs);
SHARED(float, chains, kThreads);

// Leaves each thread's chain in `chains`. Every thread must call it, with the same width and lanes.
FUNCTION void RunChains(Address vector, Address other, uint width, uint lanes) {
  uint lane = Thread() % lanes;
  uint first_pair = (Thread() - lane) * 2u * kThreadQuads;
  uint chunk = 4u * kThreadQuads * lanes;
  float sum = 0.0f;
  ROLLED for (uint first = 0u; first < width; first += chunk) {
    uvec4 fetched[kOperands * kThreadQuads];
    UNROLL for (uint i = 0u; i < kOperands * kThreadQuads; ++i) {
      uint column = min(first + 4u * (lane + i % kThreadQuads * lanes), width - 4u);
      fetched[i] = Load4(WordAt(i < kThreadQuads ? vector : other, column));
    }
    UNROLL for (uint i = 0u; i < kOperands * kThreadQuads; ++i) {
      uint at =
          i / kThreadQuads * kOperandPairs + first_pair + 2u * (lane + i % kThreadQuads * lanes);
      pairs[at] = uvec2(fetched[i][0], fetched[i][1]);
      pairs[at + 1u] = uvec2(fetched[i][2], fetched[i][3]);
    }
    barrier();
    uint groups = lane < kOperands * kChains ? min(chunk, width - first) / kGroupColumns : 0u;
    for (uint group = 0u; group < groups; ++group) {
      uint at = first_pair + group * kChains + lane % kChains;
      uvec2 a = pairs[at];
      uvec2 b = kOperands == 1u ? a : pairs[at + lane / kChains * kOperandPairs];
      sum = Fma(FromBits(a[1]), FromBits(b[1]), Fma(FromBits(a[0]), FromBits(b[0]), sum));
    }
    chains[Thread()] = sum;
    barrier();
  }
}

FUNCTION float SumChains(uint first_thread) {
  float sum = chains[first_thread];
  for (uint i = 1u; i < kChains; ++i) sum = Add(sum, chains[first_thread + i]);
  return sum;
}
