// A product with few tokens, which is bound by reading the weights. All chains advance together.

CONSTANT uint kEncoding = kVariant0;
CONSTANT uint kTokens = kVariant1;
// With one token, a chunk has up to 512 bytes of each row. With more, the inputs need the room.
CONSTANT uint kChunkGroups = kTokens > 1u          ? 8u
                             : kEncoding == kMxfp4 ? 16u
                             : kEncoding == kInt8  ? 16u
                                                   : 8u;
CONSTANT uint kLeastPieces = kTokens * kThreads;

#include "compute/gpu/kernels/product.glsl"
#include "compute/gpu/kernels/weight_stream.glsl"

// A chunk's inputs are [token, group, part, 2], in the order of `weights`.
CONSTANT uint kTokenQuads = 8u * kChunkGroups;
CONSTANT uint kTokenThreads = kThreads / kTokens;
CONSTANT uint kThreadInputs = (kTokenQuads + kTokenThreads - 1u) / kTokenThreads;
CONSTANT uint kInputQuads = kTokens * kTokenQuads;
SHARED(vec4, inputs, kInputQuads);

uint tokens;  // The workgroup's own.
Address fetched_token;
uvec4 fetched_inputs[kThreadInputs];
vec4 sums[kTokens];

// Where there are more threads than quads, two fetch the same.
FUNCTION uint OwnInputQuad(uint index) {
  return (Thread() % kTokenThreads + index * kTokenThreads) % kTokenQuads;
}

FUNCTION void Fetch(uint first_group) {
  FetchChunk(first_group);
  UNROLL for (uint i = 0u; i < kThreadInputs; ++i) {
    uint quad = OwnInputQuad(i);
    Address group =
        WordAt(fetched_token, min(first_group + quad / 8u, args.groups - 1u) * kGroupColumns);
    if (kEncoding == kPacked) {
      uvec2 first = Load2(WordAt(group, 2u * ChainOf(quad / 2u % kParts, quad % 2u * 2u)));
      uvec2 second = Load2(WordAt(group, 2u * ChainOf(quad / 2u % kParts, quad % 2u * 2u + 1u)));
      fetched_inputs[i] = uvec4(first[0], first[1], second[0], second[1]);
    } else {
      fetched_inputs[i] = Load4(WordAt(group, quad % 8u * 4u));
    }
  }
}

FUNCTION void StoreInputs() {
  if (Thread() % kTokenThreads < kTokenQuads) {
    UNROLL for (uint i = 0u; i < kThreadInputs; ++i) {
      inputs[Thread() / kTokenThreads * kTokenQuads + OwnInputQuad(i)] =
          FromBits4(fetched_inputs[i]);
    }
  }
}

FUNCTION void Accumulate(uint token, uint group) {
  UNROLL for (uint quad = 0u; quad < 2u; ++quad) {
    vec4 x = inputs[token * kTokenQuads + group * 8u + OwnPart() * 2u + quad];
    UNROLL for (uint i = 0u; i < 4u; ++i) {
      uint chain = 2u * quad + i / 2u;
      sums[token][chain] = Fma(weights[4u * quad + i], x[i], sums[token][chain]);
    }
  }
}

// Tokens go in pairs, whose loads overlap without taking too many registers.
FUNCTION void AccumulateAll(uint group) {
  UNROLL_FOR_SPEED for (uint token = 0u; token < kTokens; token += 2u) {
    if (token == 0u || token < tokens) {
      Accumulate(token, group);
      if (kTokens > 1u) Accumulate(min(token + 1u, kTokens - 1u), group);
    }
  }
}

// With one token, whole quads of groups are unrolled. With more, that would take too many
// registers.
FUNCTION void MultiplyChunk(uint first_group) {
  uint groups = min(kChunkGroups, args.groups - first_group);
  uint quads = kTokens > 1u || HasHugeScale() ? 0u : groups / 4u;
  ROLLED for (uint quad = 0u; quad < quads; ++quad) {
    PrepareQuad(first_group, quad);
    UNROLL_FOR_SPEED for (uint i = 0u; i < 4u; ++i) {
      Restore(4u * quad + i, false);
      AccumulateAll(4u * quad + i);
    }
  }
  ROLLED for (uint group = 4u * quads; group < groups; ++group) {
    if (group % 4u == 0u) PrepareQuad(first_group, group / 4u);
    Restore(group, true);
    AccumulateAll(group);
  }
}

// The chains meet in shared memory, as [token, part, row].
FUNCTION void WriteResults() {
  UNROLL for (uint token = 0u; token < kTokens; ++token) {
    pieces[(token * kParts + OwnPart()) * kStreamedRows + OwnRow()] = BitsOf4(sums[token]);
  }
  barrier();
  uint row = Thread() % kStreamedRows;
  uint product_row = GroupY() * kStreamedRows + row;
  if (product_row >= args.rows) return;
  ROLLED for (uint token = Thread() / kStreamedRows; token < tokens; token += kParts) {
    vec4 parts[kParts];
    UNROLL for (uint part = 0u; part < kParts; ++part) {
      parts[part] = FromBits4(pieces[(token * kParts + part) * kStreamedRows + row]);
    }
    float sum = parts[0][0];
    UNROLL for (uint i = 1u; i < kChains; ++i) {
      sum = Add(sum, kEncoding == kPacked ? parts[i % 4u][i / 4u] : parts[i / 4u][i % 4u]);
    }
    StoreFloat(WordAt(ResultOf(GroupX() * kTokens + token), product_row),
               WithRowScale(product_row, sum));
  }
}

FUNCTION void main() {
  LoadProduct();
  if (GroupX() * kTokens >= product.tokens) return;
  tokens = min(kTokens, product.tokens - GroupX() * kTokens);
  OpenRows();
  fetched_token = InputOf(GroupX() * kTokens + Thread() / kTokenThreads);
  Fetch(0u);
  OpenSideData();
  UNROLL for (uint token = 0u; token < kTokens; ++token) sums[token] = vec4(0.0f, 0.0f, 0.0f, 0.0f);
  ROLLED for (uint group = 0u; group < args.groups; group += kChunkGroups) {
    StoreChunk();
    StoreInputs();
    barrier();
    Fetch(group + kChunkGroups);
    MultiplyChunk(group);
    barrier();
  }
  WriteResults();
}
