// Backend::LayerNorm. Its rows are narrow, so a thread takes one chain's columns from memory.

ARGUMENTS(LayerNormArguments);

SHARED(float, chains, kThreads);

FUNCTION uint FirstColumn() { return Thread() % kChains * 2u; }

// Adds up the chains of the thread's token. Every thread must call it.
FUNCTION float SumChains(float own) {
  barrier();
  chains[Thread()] = own;
  barrier();
  uint first = Thread() / kChains * kChains;
  float sum = chains[first];
  for (uint i = 1u; i < kChains; ++i) sum = Add(sum, chains[first + i]);
  return sum;
}

FUNCTION void main() {
  uint token = ThreadOfGrid() / kChains;
  uint width = token < args.tokens ? args.width : 0u;
  Address x = ValueAt(args.x, min(token, args.tokens - 1u), 0u);

  float sum = 0.0f;
  for (uint column = FirstColumn(); column < width; column += kGroupColumns) {
    uvec2 pair = Load2(WordAt(x, column));
    sum = Add(FromBits(pair[1]), Add(FromBits(pair[0]), sum));
  }
  float mean = Divide(SumChains(sum), float(args.width));

  float squares = 0.0f;
  for (uint column = FirstColumn(); column < width; column += kGroupColumns) {
    uvec2 pair = Load2(WordAt(x, column));
    UNROLL for (uint i = 0u; i < 2u; ++i) {
      float centred = Sub(FromBits(pair[i]), mean);
      squares = Fma(centred, centred, squares);
    }
  }
  float factor = InverseRms(SumChains(squares), float(args.width), args.eps);

  for (uint column = FirstColumn(); column < width; column += kGroupColumns) {
    uvec2 pair = Load2(WordAt(x, column));
    uvec2 weights = Load2(WordAt(args.weight, column));
    uvec2 biases = Load2(WordAt(args.bias, column));
    UNROLL for (uint i = 0u; i < 2u; ++i) {
      float scaled = Mul(Sub(FromBits(pair[i]), mean), factor);
      pair[i] = BitsOf(Add(Mul(FromBits(weights[i]), scaled), FromBits(biases[i])));
    }
    Store2(ValueAt(args.result, token, column), pair);
  }
}
