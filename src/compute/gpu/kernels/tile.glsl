// The core of the kernels that are bound by arithmetic. A workgroup makes kTileTokens by
// kTileOutputs sums, each one chain over its terms in order, and a thread makes eight by eight.
//
// Terms come kStep at a time through two slots of shared memory, so that a step needs one barrier.
// One slot may be filled while the other is multiplied, and later terms are fetched meanwhile.

CONSTANT uint kStep = 16;
// The gaps between terms put the threads that store a transposed piece in different banks.
CONSTANT uint kTokenSlot = kStep * kTileTokens / 4u + 8u;
CONSTANT uint kOutputSlot = kStep * kTileOutputs / 4u + 8u;
SHARED(vec4, token_terms, 2u * kTokenSlot);
SHARED(vec4, output_terms, 2u * kOutputSlot);

vec4 sums[16];  // [token, quad]
vec4 token_factors[2];
vec4 output_factors[2];

// Neighbouring threads share an operand, which halves the reads of shared memory.
FUNCTION uint FirstToken() { return (Thread() % 2u + Thread() / 32u * 2u) * 8u; }
FUNCTION uint FirstOutput(uint quad) { return (Thread() / 2u % 16u + quad * 16u) * 4u; }

FUNCTION uint TokenTerm(uint step, uint term) {
  return step % 2u * kTokenSlot + term * (kTileTokens / 4u) + term / 2u;
}
FUNCTION uint OutputTerm(uint step, uint term) {
  return step % 2u * kOutputSlot + term * (kTileOutputs / 4u) + term / 4u * 2u;
}

FUNCTION void ClearSums() {
  UNROLL for (uint i = 0u; i < 16u; ++i) sums[i] = vec4(0.0f, 0.0f, 0.0f, 0.0f);
}

FUNCTION void ReadTerm(uint step, uint term) {
  UNROLL for (uint i = 0u; i < 2u; ++i) {
    token_factors[i] = token_terms[TokenTerm(step, term) + FirstToken() / 4u + i];
    output_factors[i] = output_terms[OutputTerm(step, term) + FirstOutput(i) / 4u];
  }
}

FUNCTION void AddProduct(uint token, uint column) {
  uint quad = 2u * token + column / 4u;
  sums[quad][column % 4u] = Fma(token_factors[token / 4u][token % 4u],
                                output_factors[column / 4u][column % 4u], sums[quad][column % 4u]);
}

// For the thread's first `tokens`, a constant. It goes to and fro, so that each fma shares an
// operand with the one before, which spares the banks of registers.
FUNCTION void MultiplyTerm(uint step, uint term, uint tokens) {
  ReadTerm(step, term);
  UNROLL for (uint i = 0u; i < 64u; ++i) {
    uint token = i / 8u % 2u == 0u ? i % 8u : 7u - i % 8u;
    if (token < tokens) AddProduct(token, i / 8u);
  }
}

FUNCTION void MultiplyStep(uint step, uint tokens) {
  UNROLL_FOR_SPEED for (uint term = 0u; term < kStep; ++term) MultiplyTerm(step, term, tokens);
}
