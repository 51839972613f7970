// Brings a tile's terms from rows of F32 or BF16, by way of registers.

uvec4 fetched_tokens[4];
uvec4 fetched_outputs[4];

FUNCTION uvec4 FetchFour(Address row, uint column, bool is_bf16) {
  if (!is_bf16) return Load4(WordAt(row, column));
  uvec2 pairs = Load2(WordAt(row, column / 2u));
  return uvec4(pairs[0], pairs[1], 0u, 0u);
}

FUNCTION vec4 WidenFour(uvec4 words, bool is_bf16) {
  if (!is_bf16) return FromBits4(words);
  return vec4(FirstBf16(words[0]), SecondBf16(words[0]), FirstBf16(words[1]), SecondBf16(words[1]));
}

// Where each token or output has its terms in a row, a thread turns four terms of four rows.
FUNCTION uint FirstTurnedRow() { return Thread() / 4u * 4u; }
FUNCTION uint FirstTurnedTerm() { return Thread() % 4u * 4u; }

Address token_rows[4];

FUNCTION void FetchTokenRows(uint step) {
  if (FirstTurnedRow() >= kTileTokens) return;
  UNROLL for (uint i = 0u; i < 4u; ++i) {
    fetched_tokens[i] = Load4(WordAt(token_rows[i], step * kStep + FirstTurnedTerm()));
  }
}

FUNCTION void StoreTokenRows(uint step) {
  if (FirstTurnedRow() >= kTileTokens) return;
  UNROLL for (uint i = 0u; i < 4u; ++i) {
    token_terms[TokenTerm(step, FirstTurnedTerm() + i) + FirstTurnedRow() / 4u] = FromBits4(uvec4(
        fetched_tokens[0][i], fetched_tokens[1][i], fetched_tokens[2][i], fetched_tokens[3][i]));
  }
}

// Where each term is a row of outputs, a thread takes four outputs of every fourth term.
FUNCTION uint OwnTerm(uint index) { return Thread() / 32u + 4u * index; }

FUNCTION void FetchTermRows(RowsAt rows, uint step, uint terms, uint first_output, uint outputs,
                            bool is_bf16) {
  uint column = first_output + Thread() % 32u * 4u;
  UNROLL for (uint i = 0u; i < 4u; ++i) {
    uint term = step * kStep + OwnTerm(i);
    if (term < terms && column < outputs) {
      fetched_outputs[i] = FetchFour(ValueAt(rows, term, 0u), column, is_bf16);
    }
  }
}

FUNCTION void StoreTermRow(uint step, uint index, vec4 values) {
  output_terms[OutputTerm(step, OwnTerm(index)) + Thread() % 32u] = values;
}
