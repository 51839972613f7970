// Backend::Map. Values travel as words, so that a copy keeps any bits. Only variant 1 has the kinds
// after kMapAdd, since a software GPU runs every branch.

ARGUMENTS(MapArguments);

FUNCTION uint RoundToBf16(uint bits) {
  return (bits & 0x7FFFFFFFu) > 0x7F800000u ? 0x7FC0u : (bits + 0x7FFFu + (bits >> 16 & 1u)) >> 16;
}

FUNCTION float Compute(float x, float old) {
  if (kVariant0 == 0u) return Add(old, x);
  if (args.kind == kMapSigmoid) return Sigmoid(old);
  if (args.kind == kMapGate) return Mul(old, Sigmoid(x));
  if (args.kind == kMapSilu) return Mul(Silu(old), x);
  if (args.kind == kMapSitu) return Situ(old, x, args.gate_cap, args.up_cap);
  return args.kind == kMapExactGelu ? ExactGelu(old) : TanhGelu(old);
}

FUNCTION void main() {
  uint first = GroupX() * kThreads * kMapValuesPerThread + Thread();
  uint count = args.tokens * args.width;
  // All loads come first, since a store might change what a later load reads.
  Address places[kMapValuesPerThread];
  uvec2 operands[kMapValuesPerThread];
  UNROLL for (uint i = 0u; i < kMapValuesPerThread; ++i) {
    uint index = first + i * kThreads;
    uint token = index / args.width;
    uint column = index % args.width;
    places[i] = ValueAt(args.result, token, column);
    operands[i] = uvec2(0u, 0u);
    if (index < count && args.kind == kMapRoundToBf16) {
      operands[i] = Load2(ValueAt(args.x, token, 2u * column));
    } else if (index < count && args.kind != kMapZero) {
      operands[i][0] = Load(ValueAt(args.x, token, column));
      if (args.kind != kMapCopy) operands[i][1] = Load(places[i]);
    }
  }
  UNROLL_FOR_SPEED for (uint i = 0u; i < kMapValuesPerThread; ++i) {
    if (first + i * kThreads >= count) return;
    uint word = operands[i][0];
    if (args.kind == kMapRoundToBf16) {
      word = RoundToBf16(word) | RoundToBf16(operands[i][1]) << 16;
    } else if (args.kind >= kMapAdd) {
      word = BitsOf(Compute(FromBits(word), FromBits(operands[i][1])));
    }
    Store(places[i], word);
  }
}
