// Brings a tile's terms from rows of F32 or BF16, by way of registers. Loads beyond the end repeat
// the last: under a branch, compilers would copy the registers, and so wait for the loads at once.

uvec4 fetched_outputs[4];

// Where each token has its terms in a row, a thread takes two terms of four tokens.
Address token_rows[4];
uvec2 fetched_tokens[4];

FUNCTION uint FetchedToken(uint index) { return Thread() / 8u * 4u + index; }

FUNCTION void FetchTokenRows(uint step) {
  UNROLL for (uint i = 0u; i < 4u; ++i) {
    fetched_tokens[i] = Load2(WordAt(token_rows[i], step * kStep + Thread() % 8u * 2u));
  }
}

FUNCTION void StoreTokenRows(uint step) {
  UNROLL for (uint i = 0u; i < 2u; ++i) {
    token_terms[TokenTerm(step, Thread() % 8u * 2u + i) + Thread() / 8u] = FromBits4(uvec4(
        fetched_tokens[0][i], fetched_tokens[1][i], fetched_tokens[2][i], fetched_tokens[3][i]));
  }
}

// Where each term is a row of outputs, a thread takes four outputs of every fourth term.
FUNCTION uint FetchedTerm(uint index) { return Thread() / 32u + 4u * index; }
FUNCTION uint FetchedOutput() { return Thread() % 32u * 4u; }

FUNCTION void FetchTermRow(uint index, Address row, uint first_output, uint outputs, bool is_bf16) {
  fetched_outputs[index] =
      FetchFour(row, min(first_output + FetchedOutput(), outputs - 4u), is_bf16);
}

FUNCTION void StoreTermRow(uint step, uint index, vec4 values) {
  output_terms[OutputTerm(step, FetchedTerm(index)) + Thread() % 32u] = values;
}
