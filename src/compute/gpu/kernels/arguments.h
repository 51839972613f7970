// What the back end and the kernels agree on. It is both C++ and GLSL, which lay it out alike.
// Here a token is a row of activations, and a row is one of weights.

#ifdef __cplusplus
#pragma once

#include <cstdint>

namespace deltafin::gpu {

using uint = uint32_t;
using Address = uint64_t;
#else
#define Address uint64_t
#endif

const uint kThreads = 128;  // Of every workgroup.

// The values of Encoding.
const uint kBf16 = 0;
const uint kMxfp4 = 1;
const uint kPacked = 2;
const uint kInt8 = 3;

// A workgroup of a streamed product takes this many rows, and one token or a few.
const uint kStreamedRows = 32;
const uint kFewTokens = 8;
// A workgroup of a tiled kernel makes this many outputs, for this many tokens or queries.
const uint kTileOutputs = 128;
const uint kTileTokens = 64;

struct RowsAt {
  Address start;
  uint64_t stride_bytes;
};

const uint kPrimitiveResults = 8;

struct PrimitivesArguments {
  Address operands;  // [threads, 4]
  Address results;   // [threads, kPrimitiveResults]
};

const uint kMapCopy = 0;
const uint kMapZero = 1;
const uint kMapRoundToBf16 = 2;
const uint kMapAdd = 3;
const uint kMapSigmoid = 4;
const uint kMapGate = 5;
const uint kMapSilu = 6;
const uint kMapSitu = 7;
const uint kMapExactGelu = 8;
const uint kMapTanhGelu = 9;
const uint kMapValuesPerThread = 4;

struct MapArguments {
  RowsAt x, result;
  uint tokens, width, kind;
  float gate_cap, up_cap;
};

struct RopeArguments {
  RowsAt cos_sin, x;
  uint tokens, heads, head_dim, pairs;
};

// Each token has `vectors` of `width` values, side by side.
struct NormalizeArguments {
  RowsAt x, result;
  // An RMS norm's. If 0, the first half of a token's vectors get `first_length`, and the rest 1.
  Address weight;
  uint tokens, vectors, width;
  uint lanes;  // The threads of one vector: a power of two from 16 to kThreads.
  float eps, first_length;
};

struct LayerNormArguments {
  RowsAt x, result;
  Address weight, bias;
  uint tokens, width;
  float eps;
};

struct ResidualArguments {
  Address candidates;  // A RowsAt for each.
  Address probe;
  Address scores;  // [tokens, count]
  RowsAt result;
  uint first_token, tokens, count, width;
  float eps;
};

struct SumExpertsArguments {
  RowsAt outputs, result;
  Address weights;
  uint tokens, width, top_k;
};

// Consecutive rows of one matrix, and the consecutive tokens that they multiply.
struct Product {
  Address values, scales;
  uint first_row, first_token, tokens, x_column, result_column;
  uint first_tile;  // Of its reordered inputs. Neighbours with the same inputs share their tiles.
};

// Products of one shape. Workgroups go by token along x, by row along y, and by product along z.
struct ProductArguments {
  Address list;  // If 0, there is just `only`.
  Product only;
  RowsAt x, result;
  // Each token's place in `x` and in `result`. If 0, it is the token's number.
  Address x_places, result_places;
  // For the tiled kernels: the reordered inputs, and at `weights_offset` the reordered weights.
  Address reordered;
  uint weights_offset;
  uint encoding, matrix_rows, groups;
  uint rows;  // That each product takes.
};

// A workgroup of the decoder takes this many streams, of this many groups.
const uint kDecodedStreams = 2;
const uint kCodedStreamGroups = 256;

// Consecutive groups of a coded expert, and where their plain form goes.
struct Decoding {
  Address coded;  // If 0, there is nothing to do.
  Address values, scales;
  uint words, first_group;
};

// Workgroups go by stream along x, and by decoding along y.
struct DecodeArguments {
  Address list;  // If 0, there is just `only`.
  Decoding only;
  uint expert_groups;
  uint groups;        // That each decoding takes.
  uint first_stream;  // Counted from the one that has a decoding's first group.
};

// A token's step is [q k v decay, width], and then a beta for each head.
struct KdaConvolveArguments {
  RowsAt projections[3];
  RowsAt steps;
  Address taps, history;
  uint tokens, width, tap_count;
};

struct KdaDecayArguments {
  RowsAt decay, beta, steps;
  Address rates, bias;
  uint tokens, width, head_dim, is_bounded;
  float lower_bound;
};

struct KdaRecurrenceArguments {
  RowsAt steps, result;
  Address state;
  uint tokens, width, head_dim;
  uint columns;  // Of a head's state, that one workgroup takes.
};

// Workgroups go by token along x, by output along y, and by head along z.
struct AbsorbArguments {
  RowsAt queries, result;
  Address weights;     // BF16 [heads, head_rows, latent_dim]
  Address row_scales;  // Those of int8, or 0.
  uint tokens, head_rows, key_dim, latent_dim, shared_key_dim;
};

// A tile of queries against one block fills a cell of scratch memory, in which each query has: a
// score for each position, the peaks of the block's two halves, the total, a gap, and the sums.
const uint kBlockPositions = 256;
const uint kCellPeaks = kBlockPositions;
const uint kCellTotals = kCellPeaks + 2;
const uint kCellSums = kCellTotals + 2;

const uint kNanMark = 0xFFFFFFFFu;  // The value of kNanPosition.

// Where each token has a list of positions, a tile has one token's heads, in this many of every
// eight places. K3.1's 96 heads then take two tiles, and no arithmetic is wasted.
const uint kListHeads = 6;
const uint kListTileHeads = kTileTokens / 8 * kListHeads;

// Consecutive queries against consecutive blocks. A token's queries are its heads and any padding.
struct AttentionArguments {
  RowsAt queries, result;
  Address blocks;        // Each block's address, or 0.
  Address keys, values;  // Without `blocks`, their first rows. With `chosen`, those of kNanMark.
  Address chosen;        // Each token's list of positions, or 0.
  // A peak and a total for every four values of each query's result, and then the cells.
  Address scratch;
  uint key_words, value_words, chosen_words;  // The strides.
  uint heads, key_dim, value_dim, is_bf16;
  uint first_query, query_count, first_block, block_count;
  uint first_position;  // The last that token 0 sees.
  uint is_causal;       // Whether each later token sees one more.
  float scale;
};

const uint kChainHeads = 8;  // The value of kIndexChainHeads.

struct ScorePositionsArguments {
  RowsAt queries, gates, scores;
  Address blocks;  // Each block's address.
  uint entry_words;
  uint key_word;  // Where the indexer's key starts in an entry.
  uint heads, head_dim, is_bf16, first_position;
};

// Choosing splits a token's positions into at most kThreads chunks, each of whole rounds.
const uint kRoundPositions = 32 * kThreads;
const uint kDigitBits = 4;
const uint kDigitValues = 1 << kDigitBits;
// A chunk's tally has a count for each value of a digit. Then come the threshold's digits above
// that one, how many of the ranks that start with them are wanted, and the chunk's ranks above.
const uint kTallyWords = kDigitValues + 4;

struct ChoosePositionsArguments {
  RowsAt scores, chosen;
  Address earlier_tallies, tallies;  // [tokens, chunks, kTallyWords]
  uint first_position, top_k, chunks, chunk_positions;
  uint counted_bits;  // By the earlier passes.
};

#ifdef __cplusplus
}  // namespace deltafin::gpu
#endif
