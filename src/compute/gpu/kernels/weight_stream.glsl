// Streams kStreamedRows rows of a product's weights through shared memory, kChunkGroups groups at a
// time, and restores them. Four threads share a row, each with four of its chains. The includer
// defines kEncoding, kChunkGroups and kLeastPieces, the room that it needs in `pieces` afterwards.

CONSTANT uint kParts = 4;
CONSTANT uint kPartChains = kChains / kParts;

// A piece is 16 bytes. Eight threads fetch eight pieces of a row together.
CONSTANT uint kGroupPieces = kEncoding == kBf16     ? 4u
                             : kEncoding == kPacked ? 3u
                             : kEncoding == kInt8   ? 2u
                                                    : 1u;
CONSTANT uint kRuns = kChunkGroups * kGroupPieces / 8u;
CONSTANT uint kPitch = 8u * kRuns + 1u;  // Odd, so that eight rows lie in different banks.
CONSTANT uint kPieces =
    kStreamedRows * kPitch > kLeastPieces ? kStreamedRows * kPitch : kLeastPieces;
SHARED(uvec4, pieces, kPieces);

// MXFP4's codes are widened as halves, which makes them 2^-14 times their value. A group's factor
// is its scale times 2^14, and so is no float if the scale's byte is above 240.
CONSTANT uint kFactorBias = 14;
CONSTANT uint kRowQuads = kChunkGroups / 4u;
CONSTANT uint kThreadQuads = (kStreamedRows * kRowQuads + kThreads - 1u) / kThreads;
CONSTANT uint kFactorQuads = kEncoding == kMxfp4 ? kStreamedRows * (kRowQuads + 1u) : 1u;
SHARED(uvec4, factors, kFactorQuads);
SHARED(uint, has_huge_scale, 1);

Address fetched_rows[2];
uvec4 fetched_pieces[2u * kRuns];
uvec2 fetched_scales[kThreadQuads];

// A packed row's base in each byte, its next two escapes, and the list of those after them.
CONSTANT uint kNoEscape = 0xFFFFFFFFu;
uint bases;
uint escape;
uint second_escape;
Address escapes;
uint escapes_left;

float weights[2u * kPartChains];  // What Restore gives: the two columns of each chain.

// Each eight threads take eight rows, so that they read the same inputs.
FUNCTION uint OwnRow() { return Thread() % 8u + Thread() / 32u * 8u; }
FUNCTION uint OwnPart() { return Thread() / 8u % kParts; }
// A thread takes the chains whose weights share their words.
FUNCTION uint ChainOf(uint part, uint index) {
  return kEncoding == kPacked ? part + kParts * index : kPartChains * part + index;
}

// A row beyond the product's last repeats it.
FUNCTION uint MatrixRow(uint row) {
  return product.first_row + min(GroupY() * kStreamedRows + row, args.rows - 1u);
}

FUNCTION void TakeEscape() {
  escape = second_escape;
  second_escape = kNoEscape;
  if (escapes_left == 0u) return;
  second_escape = Load(escapes);
  escapes = WordAt(escapes, 1u);
  --escapes_left;
}

// A barrier must come between this and the first StoreChunk.
FUNCTION void OpenRows() {
  UNROLL for (uint i = 0u; i < 2u; ++i) {
    Address first_piece = Address(MatrixRow(Thread() / 8u + 16u * i)) * (args.groups * kGroupPieces);
    fetched_rows[i] = product.values + 16u * (first_piece + Thread() % 8u);
  }
  if (kEncoding == kMxfp4 && Thread() == 0u) has_huge_scale[0] = 0u;
}

FUNCTION void OpenEscapes() {
  if (kEncoding != kPacked) return;
  uvec2 record = Load2(WordAt(product.scales, 2u * MatrixRow(OwnRow())));
  bases = (record[1] & 255u) * 0x01010101u;
  escapes = WordAt(WordAt(product.scales, 2u * args.matrix_rows), record[0]);
  escapes_left = record[1] >> 8;
  second_escape = kNoEscape;
  TakeEscape();
  TakeEscape();
}

// Four scale bytes, at any alignment.
FUNCTION Address ScalesAt(uint quad, uint first_group) {
  return product.scales + Address(MatrixRow(quad / kRowQuads)) * args.groups +
         (first_group + quad % kRowQuads * 4u);
}

// Starts to load a chunk into registers.
FUNCTION void FetchChunk(uint first_group) {
  uint groups_left = args.groups - first_group;
  UNROLL for (uint i = 0u; i < 2u * kRuns; ++i) {
    if (i % kRuns * 8u + Thread() % 8u < groups_left * kGroupPieces) {
      Address chunk = fetched_rows[i / kRuns] + first_group * kGroupPieces * 16u;
      fetched_pieces[i] = Load4(chunk + i % kRuns * 128u);
    }
  }
  if (kEncoding != kMxfp4) return;
  UNROLL for (uint i = 0u; i < kThreadQuads; ++i) {
    uint quad = Thread() + i * kThreads;
    uint group = quad % kRowQuads * 4u;
    fetched_scales[i] = uvec2(0u, 0u);
    if (quad < kStreamedRows * kRowQuads && group < groups_left) {
      Address at = ScalesAt(quad, first_group);
      uint skew = uint(at) & 3u;
      fetched_scales[i][0] = Load(at - skew);
      if (skew + min(groups_left - group, 4u) > 4u) fetched_scales[i][1] = Load(at - skew + 4u);
    }
  }
}

// Moves the fetched chunk to shared memory.
FUNCTION void StoreChunk() {
  UNROLL for (uint i = 0u; i < 2u * kRuns; ++i) {
    uint row = Thread() / 8u + i / kRuns * 16u;
    pieces[row * kPitch + i % kRuns * 8u + Thread() % 8u] = fetched_pieces[i];
  }
  if (kEncoding != kMxfp4) return;
  UNROLL for (uint i = 0u; i < kThreadQuads; ++i) {
    uint quad = Thread() + i * kThreads;
    if (quad >= kStreamedRows * kRowQuads) break;
    uint skew = 8u * (uint(ScalesAt(quad, 0u)) & 3u);
    uint scales = fetched_scales[i][0] >> skew | fetched_scales[i][1] << 1 << (31u - skew);
    uvec4 four;
    UNROLL for (uint j = 0u; j < 4u; ++j) four[j] = ((scales >> 8u * j & 255u) + kFactorBias) << 23;
    if (max(max(four[0], four[1]), max(four[2], four[3])) >= 255u << 23) has_huge_scale[0] = 1u;
    factors[quad / kRowQuads * (kRowQuads + 1u) + quad % kRowQuads] = four;
  }
}

// Whether Restore must be told to expect any scale.
FUNCTION bool HasHugeScale() { return kEncoding == kMxfp4 && has_huge_scale[0] != 0u; }

FUNCTION uvec4 FactorsOf(uint quad) {
  if (kEncoding != kMxfp4) return uvec4(0u, 0u, 0u, 0u);
  return factors[OwnRow() * (kRowQuads + 1u) + quad];
}

FUNCTION uint FactorOf(uint group) {
  if (kEncoding != kMxfp4) return 0u;
  return factors[OwnRow() * (kRowQuads + 1u) + group / 4u][group % 4u];
}

FUNCTION void SetPair(uint chain, uint pair) {
  weights[2u * chain] = FirstBf16(pair);
  weights[2u * chain + 1u] = SecondBf16(pair);
}

FUNCTION void RestoreMxfp4(uint codes, uint factor, bool may_be_huge) {
  // Each code becomes the high byte of a half: those of the even columns, and those of the odd.
  uvec2 bytes = uvec2((codes << 4 & 0x80808080u) | (codes << 1 & 0x0E0E0E0Eu),
                      (codes & 0x80808080u) | (codes >> 3 & 0x0E0E0E0Eu));
  UNROLL for (uint i = 0u; i < 4u; ++i) {
    vec2 two = FromHalves(bytes[i % 2u] << (8u - i / 2u * 8u) & 0xFF00FF00u);
    weights[i] = two[0];
    weights[i + 4u] = two[1];
  }
  uint first_factor = may_be_huge ? min(factor, 254u << 23) : factor;
  UNROLL for (uint i = 0u; i < 8u; ++i) weights[i] = Mul(weights[i], FromBits(first_factor));
  if (!may_be_huge) return;
  bool is_nan = factor == (255u + kFactorBias) << 23;
  float rest = FromBits(is_nan ? 0x7FC00000u : factor - first_factor + BitsOf(1.0f));
  UNROLL for (uint i = 0u; i < 8u; ++i) weights[i] = Mul(weights[i], rest);
}

// Words 0 and 1 of `lows` hold columns 2 part + {0, 16, 1, 17}, and 8 more than those.
FUNCTION void RestorePacked(uvec2 lows, uint codes, uint group) {
  uint first_highs = (codes << 4 & 0x80808080u) | ((codes & 0x07070707u) + bases);
  uint second_highs = (codes & 0x80808080u) | ((codes >> 4 & 0x07070707u) + bases);
  ROLLED while (escape >> 8 < (group + 1u) * kGroupColumns) {
    uint column = escape >> 8;
    uint shift = 8u * (column / 16u % 2u + column % 2u * 2u);
    uint mask = column / 2u % kParts == OwnPart() ? 255u << shift : 0u;
    uint high = (escape & 255u) * 0x01010101u & mask;
    if (column / 8u % 2u == 0u) {
      first_highs = (first_highs & ~mask) | high;
    } else {
      second_highs = (second_highs & ~mask) | high;
    }
    TakeEscape();
  }
  uvec2 highs = uvec2(first_highs, second_highs);
  UNROLL for (uint i = 0u; i < 2u; ++i) {
    SetPair(i, (highs[i] << 8 & 0xFF00FF00u) | (lows[i] & 0x00FF00FFu));
    SetPair(i + 2u, (highs[i] & 0xFF00FF00u) | (lows[i] >> 8 & 0x00FF00FFu));
  }
}

// Under the exponent of 2^23, a byte plus 128 reads as a whole number.
FUNCTION void RestoreInt8(uvec2 bytes) {
  UNROLL for (uint i = 0u; i < 8u; ++i) {
    uint biased = (bytes[i / 4u] >> i % 4u * 8u & 255u) ^ 0x4B000080u;
    weights[i] = Sub(FromBits(biased), 8388736.0f);
  }
}

// Restores the thread's part of a group of the chunk. Groups must come in rising order.
FUNCTION void Restore(uint first_group, uint group, uint factor, bool may_be_huge) {
  uint piece = OwnRow() * kPitch + group * kGroupPieces;
  uint part = OwnPart();
  if (kEncoding == kBf16) {
    uvec4 pairs = pieces[piece + part];
    UNROLL for (uint i = 0u; i < 4u; ++i) SetPair(i, pairs[i]);
  } else if (kEncoding == kMxfp4) {
    RestoreMxfp4(pieces[piece][part], factor, may_be_huge);
  } else if (kEncoding == kPacked) {
    RestorePacked(uvec2(pieces[piece][part], pieces[piece + 1u][part]), pieces[piece + 2u][part],
                  first_group + group);
  } else {
    piece += part / 2u;
    RestoreInt8(uvec2(pieces[piece][part % 2u * 2u], pieces[piece][part % 2u * 2u + 1u]));
  }
}
