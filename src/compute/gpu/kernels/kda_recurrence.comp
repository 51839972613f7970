// The delta rule, token by token, for some columns (along x) of one head's state (along y). A
// thread holds one chain's keys of one column in registers.

ARGUMENTS(KdaRecurrenceArguments);

CONSTANT uint kKeys = 32;
// The chains of what the key recalls, and then those of what the query does.
SHARED(float, chains, 2u * kThreads);

FUNCTION float SumChains(uint first) {
  float sum = chains[first];
  for (uint i = 1u; i < args.head_dim / kKeys; ++i)
    sum = Add(sum, chains[first + i * args.columns]);
  return sum;
}

FUNCTION void main() {
  uint lane = Thread() % args.columns;
  uint first_key = Thread() / args.columns * kKeys;
  uint column = GroupX() * args.columns + lane;
  bool exists = first_key < args.head_dim && column < args.head_dim;
  if (!exists) first_key = column = 0u;
  uint head = GroupY() * args.head_dim;
  Address cells = WordAt(args.state, (head + first_key) * args.head_dim + column);
  float state[kKeys];
  UNROLL for (uint i = 0u; i < kKeys; ++i) state[i] = LoadFloat(WordAt(cells, i * args.head_dim));

  ROLLED for (uint token = 0u; token < args.tokens; ++token) {
    vec4 q[kKeys / 4u];
    vec4 k[kKeys / 4u];
    vec4 decay[kKeys / 4u];
    UNROLL for (uint i = 0u; i < kKeys / 4u; ++i) {
      decay[i] =
          LoadFloats(ValueAt(args.steps, token, 3u * args.width + head + first_key) + 16u * i);
      k[i] = LoadFloats(ValueAt(args.steps, token, args.width + head + first_key) + 16u * i);
      q[i] = LoadFloats(ValueAt(args.steps, token, head + first_key) + 16u * i);
    }
    float value = LoadFloat(ValueAt(args.steps, token, 2u * args.width + head + column));
    float beta = LoadFloat(ValueAt(args.steps, token, 4u * args.width + GroupY()));

    float chain = 0.0f;
    UNROLL for (uint i = 0u; i < kKeys; ++i) {
      state[i] = Mul(decay[i / 4u][i % 4u], state[i]);
      chain = Fma(k[i / 4u][i % 4u], state[i], chain);
    }
    chains[Thread()] = chain;
    barrier();

    float error = Mul(beta, Sub(value, SumChains(lane)));
    chain = 0.0f;
    UNROLL for (uint i = 0u; i < kKeys; ++i) {
      state[i] = Fma(k[i / 4u][i % 4u], error, state[i]);
      chain = Fma(q[i / 4u][i % 4u], state[i], chain);
    }
    chains[kThreads + Thread()] = chain;
    barrier();
    if (exists && first_key == 0u) {
      StoreFloat(ValueAt(args.result, token, head + column), SumChains(kThreads + lane));
    }
  }
  if (!exists) return;
  // The addresses are written another way, or a compiler would keep all of them in registers.
  UNROLL for (uint i = 0u; i < kKeys; ++i) {
    StoreFloat(WordAt(args.state, (head + first_key + i) * args.head_dim + column), state[i]);
  }
}
