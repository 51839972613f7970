// The core of the kernels that are bound by arithmetic. A workgroup makes kTileTokens by
// kTileOutputs sums, each one chain over its terms in order, and a thread makes eight by eight.
//
// Terms come kStep at a time through two slots of shared memory, so that a step needs one barrier:
// store the fetched terms, wait, start to fetch the next, and multiply.

CONSTANT uint kStep = 16;
CONSTANT uint kTokenPitch = kTileTokens / 4u + 1u;
CONSTANT uint kOutputPitch = kTileOutputs / 4u + 1u;
SHARED(vec4, token_terms, 2u * kStep * kTokenPitch);
SHARED(vec4, output_terms, 2u * kStep * kOutputPitch);

vec4 sums[16];  // [token, quad]
vec4 token_factors[2];
vec4 output_factors[2];

// Neighbouring threads share an operand, which halves the reads of shared memory.
FUNCTION uint FirstToken() { return (Thread() % 2u + Thread() / 32u * 2u) * 8u; }
FUNCTION uint FirstOutput(uint quad) { return (Thread() / 2u % 16u + quad * 16u) * 4u; }

FUNCTION uint TokenTerm(uint step, uint term) { return (step % 2u * kStep + term) * kTokenPitch; }
FUNCTION uint OutputTerm(uint step, uint term) { return (step % 2u * kStep + term) * kOutputPitch; }

FUNCTION void ClearSums() {
  UNROLL for (uint i = 0u; i < 16u; ++i) sums[i] = vec4(0.0f, 0.0f, 0.0f, 0.0f);
}

FUNCTION void ReadTerm(uint step, uint term) {
  UNROLL for (uint i = 0u; i < 2u; ++i) {
    token_factors[i] =
        token_terms[TokenTerm(step, 0u) + FirstToken() / 4u + term * kTokenPitch + i];
    output_factors[i] =
        output_terms[OutputTerm(step, 0u) + FirstOutput(i) / 4u + term * kOutputPitch];
  }
}

FUNCTION void AddTerm(uint token) {
  UNROLL for (uint quad = 0u; quad < 2u; ++quad) {
    sums[2u * token + quad] = AddScaled(token_factors[token / 4u][token % 4u], output_factors[quad],
                                        sums[2u * token + quad]);
  }
}

FUNCTION void MultiplyStep(uint step) {
  UNROLL_FOR_SPEED for (uint term = 0u; term < kStep; ++term) {
    ReadTerm(step, term);
    UNROLL for (uint token = 0u; token < 8u; ++token) AddTerm(token);
  }
}
