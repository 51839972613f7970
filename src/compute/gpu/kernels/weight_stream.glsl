// Streams kStreamedRows rows of a product's weights through shared memory, kChunkGroups groups at a
// time, and restores them. Four threads share a row, each with four of its chains. The includer
// defines kEncoding, kChunkGroups (8 or 16), and kLeastPieces: the room that it needs in `pieces`.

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
    kStreamedRows * kPitch > kLeastPieces ? kStreamedRows* kPitch : kLeastPieces;
SHARED(uvec4, pieces, kPieces);

// MXFP4's codes are widened as halves, which makes them 2^-14 times their value. A group's factor
// is its scale times 2^14, and so is no float if the scale's byte is above 240.
CONSTANT uint kFactorBias = 14;
CONSTANT uint kFactorPitch = kParts + 1u;
CONSTANT uint kFactorQuads = kEncoding == kMxfp4 ? kStreamedRows * kFactorPitch : 1u;
SHARED(uvec4, factors, kFactorQuads);
SHARED(uint, has_huge_scale, 1);

// The escapes of packed rows, as many as K3's densest have. Any more are read where they lie.
CONSTANT uint kThreadEscapes = kEncoding == kPacked ? 10u : 1u;
CONSTANT uint kHeldEscapes = kThreadEscapes * kThreads;
CONSTANT uint kNoEscape = 0xFFFFFFFFu;
SHARED(uint, held_escapes, kHeldEscapes);

Address fetched_rows[2];
uvec4 fetched_pieces[2u * kRuns];
Address scale_row;
uvec2 fetched_scales;

uint bases;  // A packed row's base, in each byte.
Address escapes;
uint first_held;
uint held_count;
uint escape_index;
uint escapes_end;
uint escape;  // The row's next.

// Two words for each of the next four groups: MXFP4's factor, or packed weights' high bytes.
uint prepared[8];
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

FUNCTION void OpenRows() {
  UNROLL for (uint i = 0u; i < 2u; ++i) {
    Address row = Address(MatrixRow(Thread() / 8u + 16u * i));
    fetched_rows[i] = product.values + row * (args.groups * kGroupPieces * 16u);
  }
  if (kEncoding != kMxfp4) return;
  scale_row = product.scales + Address(MatrixRow(Thread() / kParts)) * args.groups;
  if (Thread() == 0u) has_huge_scale[0] = 0u;
}

FUNCTION void ReadEscape() {
  escape = escape_index >= escapes_end              ? kNoEscape
           : escape_index - first_held < held_count ? held_escapes[escape_index - first_held]
                                                    : Load(WordAt(escapes, escape_index));
}

FUNCTION uvec2 RecordOf(uint row) { return Load2(WordAt(product.scales, 2u * MatrixRow(row))); }

FUNCTION void HoldEscapes() {
  first_held = RecordOf(0u)[0];
  uvec2 own = RecordOf(OwnRow());
  uvec2 last = RecordOf(kStreamedRows - 1u);
  bases = (own[1] & 255u) * 0x01010101u;
  escapes = WordAt(product.scales, 2u * args.matrix_rows);
  escape_index = own[0];
  escapes_end = own[0] + (own[1] >> 8);
  held_count = min(max(last[0] + (last[1] >> 8), first_held) - first_held, kHeldEscapes);
  uint words[kThreadEscapes];
  UNROLL for (uint i = 0u; i < kThreadEscapes; ++i) {
    uint index = Thread() + i * kThreads;
    words[i] = index < held_count ? Load(WordAt(WordAt(escapes, first_held), index)) : 0u;
  }
  UNROLL for (uint i = 0u; i < kThreadEscapes; ++i) held_escapes[Thread() + i * kThreads] =
      words[i];
}

// Call it after OpenRows, and before the first StoreChunk.
FUNCTION void OpenSideData() {
  if (kEncoding == kPacked) HoldEscapes();
  if (kEncoding == kPacked || kEncoding == kMxfp4) barrier();
  if (kEncoding == kPacked) ReadEscape();
}

// Starts to load a chunk into registers. Beyond a row's end it loads the end again: under a branch,
// compilers would copy the registers, and so wait for the loads at once.
FUNCTION void FetchChunk(uint first_group) {
  UNROLL for (uint i = 0u; i < 2u * kRuns; ++i) {
    uint piece = first_group * kGroupPieces + i % kRuns * 8u + Thread() % 8u;
    fetched_pieces[i] =
        Load4(fetched_rows[i / kRuns] + Address(min(piece, args.groups * kGroupPieces - 1u)) * 16u);
  }
  if (kEncoding != kMxfp4) return;
  // A thread takes four scale bytes, which may lie across two words.
  uint skew = uint(scale_row) % 4u;
  UNROLL for (uint i = 0u; i < 2u; ++i) {
    uint group = min(first_group + Thread() % kParts * 4u + 3u * i, args.groups - 1u);
    fetched_scales[i] = Load(WordAt(scale_row - skew, (skew + group) / 4u));
  }
}

// Moves the fetched chunk to shared memory.
FUNCTION void StoreChunk() {
  UNROLL for (uint i = 0u; i < 2u * kRuns; ++i) {
    uint row = Thread() / 8u + i / kRuns * 16u;
    pieces[row * kPitch + i % kRuns * 8u + Thread() % 8u] = fetched_pieces[i];
  }
  if (kEncoding != kMxfp4) return;
  uint64_t both = uint64_t(fetched_scales[1]) << 32 | fetched_scales[0];
  uint scales = uint(both >> uint(scale_row) % 4u * 8u);
  uvec4 four;
  UNROLL for (uint i = 0u; i < 4u; ++i) four[i] = ((scales >> 8u * i & 255u) + kFactorBias) << 23;
  if (max(max(four[0], four[1]), max(four[2], four[3])) >= 255u << 23) has_huge_scale[0] = 1u;
  factors[Thread() / kParts * kFactorPitch + Thread() % kParts] = four;
}

// Whether Restore must be told to expect any scale.
FUNCTION bool HasHugeScale() { return kEncoding == kMxfp4 && has_huge_scale[0] != 0u; }

// A thread's two words of a packed group are columns 2 part + {0, 16, 1, 17}, and 8 more than
// those.
FUNCTION void PrepareHighBytes(uint first_group, uint quad) {
  UNROLL for (uint i = 0u; i < 4u; ++i) {
    uint codes = pieces[OwnRow() * kPitch + (4u * quad + i) * kGroupPieces + 2u][OwnPart()];
    prepared[2u * i] = SelectBits(0x80808080u, codes << 4, (codes & 0x07070707u) + bases);
    prepared[2u * i + 1u] = SelectBits(0x80808080u, codes, (codes >> 4 & 0x07070707u) + bases);
  }
  uint first_column = (first_group + 4u * quad) * kGroupColumns;
  ROLLED while (escape >> 8 < first_column + 4u * kGroupColumns) {
    uint column = (escape >> 8) - first_column;
    uint high_bytes = (escape & 255u) * 0x01010101u;
    ++escape_index;
    ReadEscape();
    uint mask =
        column / 2u % kParts == OwnPart() ? 255u << (column / 2u & 8u | column % 2u * 16u) : 0u;
    // Registers cannot be indexed, so each word is offered the escape.
    UNROLL for (uint i = 0u; i < 8u; ++i) {
      bool is_its = (column & ~23u) == i / 2u * kGroupColumns + i % 2u * 8u;
      prepared[i] = SelectBits(is_its ? mask : 0u, high_bytes, prepared[i]);
    }
  }
}

// Readies four groups of the chunk for Restore. Quads must come in rising order.
FUNCTION void PrepareQuad(uint first_group, uint quad) {
  if (kEncoding == kPacked) PrepareHighBytes(first_group, quad);
  if (kEncoding != kMxfp4) return;
  uvec4 four = factors[OwnRow() * kFactorPitch + quad];
  UNROLL for (uint i = 0u; i < 8u; ++i) prepared[i] = four[i / 2u];
}

FUNCTION void SetPair(uint chain, uint pair) {
  weights[2u * chain] = FirstBf16(pair);
  weights[2u * chain + 1u] = SecondBf16(pair);
}

FUNCTION void RestoreMxfp4(uint codes, uint factor, bool may_be_huge) {
  // The second term is zero. Knowing the mask, compilers would take two instructions to select.
  uint signs = 0x80808080u ^ (args.encoding - kEncoding);
  // Each code becomes the high byte of a half: those of the even columns, and those of the odd.
  uvec2 bytes =
      uvec2(SelectBits(signs, codes << 4, codes << 1), SelectBits(signs, codes, codes >> 3));
  UNROLL for (uint i = 0u; i < 4u; ++i) {
    vec2 two = FromHalves(bytes[i % 2u] << (8u - i / 2u * 8u) & 0x8E008E00u);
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

FUNCTION void RestorePacked(uvec2 lows) {
  UNROLL for (uint i = 0u; i < 2u; ++i) {
    SetPair(i, SelectBits(0xFF00FF00u, prepared[i] << 8, lows[i]));
    SetPair(i + 2u, SelectBits(0xFF00FF00u, prepared[i], lows[i] >> 8));
  }
}

// Under the exponent of 2^23, a byte plus 128 reads as a whole number.
FUNCTION void RestoreInt8(uvec2 bytes) {
  UNROLL for (uint i = 0u; i < 8u; ++i) {
    uint biased = (bytes[i / 4u] >> i % 4u * 8u & 255u) ^ 0x4B000080u;
    weights[i] = Sub(FromBits(biased), 8388736.0f);
  }
}

// Restores the thread's part of the quad's next group, which is `group` of the chunk.
FUNCTION void Restore(uint group, bool may_be_huge) {
  uint piece = OwnRow() * kPitch + group * kGroupPieces;
  uint part = OwnPart();
  if (kEncoding == kBf16) {
    uvec4 pairs = pieces[piece + part];
    UNROLL for (uint i = 0u; i < 4u; ++i) SetPair(i, pairs[i]);
  } else if (kEncoding == kMxfp4) {
    RestoreMxfp4(pieces[piece][part], prepared[0], may_be_huge);
  } else if (kEncoding == kPacked) {
    RestorePacked(uvec2(pieces[piece][part], pieces[piece + 1u][part]));
  } else {
    piece += part / 2u;
    RestoreInt8(uvec2(pieces[piece][part % 2u * 2u], pieces[piece][part % 2u * 2u + 1u]));
  }
  if (kEncoding != kPacked && kEncoding != kMxfp4) return;
  // Word by word, LLVM would make a memmove of it, and so keep the array in memory.
  UNROLL for (uint i = 0u; i < 6u; i += 2u) {
    prepared[i] = prepared[i + 2u];
    prepared[i + 1u] = prepared[i + 3u];
  }
}
