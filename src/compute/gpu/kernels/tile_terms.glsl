// Brings a tile's terms from rows of F32 or BF16, by way of registers. Loads beyond the end repeat
// the last: under a branch, compilers would copy the registers, and so wait for the loads at once.

uvec4 fetched_outputs[4];

// Four values, or in BF16 the eight around them.
FUNCTION uvec4 FetchFour(Address row, uint column, bool is_bf16) {
  return Load4(WordAt(row, is_bf16 ? column / 8u * 4u : column));
}

FUNCTION vec4 WidenFour(uvec4 words, uint column, bool is_bf16) {
  uint first = column % 8u == 0u ? words[0] : words[2];
  uint second = column % 8u == 0u ? words[1] : words[3];
  return is_bf16 ? vec4(FirstBf16(first), SecondBf16(first), FirstBf16(second), SecondBf16(second))
                 : FromBits4(words);
}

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

FUNCTION void FetchTermRows(RowsAt rows, uint step, uint terms, uint first_output, uint outputs,
                            bool is_bf16) {
  uint column = min(first_output + FetchedOutput(), outputs - 4u);
  UNROLL for (uint i = 0u; i < 4u; ++i) {
    uint term = min(step * kStep + FetchedTerm(i), terms - 1u);
    fetched_outputs[i] = FetchFour(ValueAt(rows, term, 0u), column, is_bf16);
  }
}

FUNCTION void StoreTermRow(uint step, uint index, vec4 values) {
  output_terms[OutputTerm(step, FetchedTerm(index)) + Thread() % 32u] = values;
}
