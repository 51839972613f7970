#pragma once

// How each encoding of weights reaches the tensor cores. An encoding gives:
//   Column(place)  the column of a group that it delivers at each of the 32 places of the multiply
//   Stage          shared memory for kRows by kGroups, with Fetch to fill it and Decode to read it

#include <bit>

#include "compute/cuda/kernels/launch.cuh"
#include "compute/cuda/kernels/product.h"
#include "compute/cuda/kernels/shared_tile.cuh"

namespace deltafin::cuda {

inline constexpr int kTileRows = 16;

// A block's rows of a weight matrix. The first is a multiple of kTileRows.
struct WeightRows {
  const std::byte* values;  // Of the whole matrix.
  const std::byte* scales;
  size_t first;
  unsigned count;
  unsigned groups;  // In a row.
};

// A lane's share of one group of kTileRows rows, in BF16.
struct WeightFragment {
  uint32_t halves[2][4];  // The A operands for places 0 to 15, and 16 to 31.
  float scales[2];        // What the group's sum is multiplied by, for each of the lane's rows.
};

struct Bf16Weights {
  __device__ static unsigned Column(unsigned place) { return place; }

  template <unsigned kRows, unsigned kGroups, unsigned kThreads>
  struct Stage {
    static constexpr unsigned kGroupPieces = kGroupColumns * 2 / kPieceBytes;

    __device__ void Fetch(const WeightRows& rows, unsigned first_group) {
      constexpr unsigned kGroupBytes = kGroupPieces * kPieceBytes;
      values.Fetch(rows.values + (rows.first * rows.groups + first_group) * kGroupBytes,
                   rows.groups * kGroupBytes, rows.count,
                   (rows.groups - first_group) * kGroupPieces);
    }

    __device__ WeightFragment Decode(const WeightRows& /*rows*/, unsigned /*first_group*/,
                                     unsigned row, unsigned group) {
      const unsigned lane = threadIdx.x % kWarpLanes;
      WeightFragment fragment = {.scales = {1, 1}};
#pragma unroll
      for (unsigned half = 0; half < 2; ++half) {
        LoadMatrices(values.At(row + lane % 16, group * kGroupPieces + 2 * half + lane / 16),
                     fragment.halves[half]);
      }
      return fragment;
    }

    SharedTile<kRows, kGroups * kGroupPieces, kThreads> values;
  };
};

struct Mxfp4Weights {
  // A lane holds one word of eight codes, and pairs code j with code j + 4.
  __device__ static unsigned Column(unsigned place) {
    return 8 * (place % 8 / 2) + place / 8 + 4 * (place % 2);
  }

  // Decodes the two codes whose signs are in bits 11 and 15 of each half of `signs`, and whose
  // other bits start at bits 2 and 6 of `rest`. With its sign in bit 15 and the rest in bits 6 to
  // 8, a code reads as its value times 2^-126.
  __device__ static void DecodeCodes(uint32_t signs, uint32_t rest, uint32_t& lower,
                                     uint32_t& upper) {
    constexpr uint32_t kCodeBits = 0x81C081C0;
    constexpr uint32_t kTwoToThe126 = 0x7E807E80;
    const uint32_t spread = SelectBits(0x01FF01FF, rest, signs);
    lower = MultiplyBf16Pairs((spread << 4) & kCodeBits, kTwoToThe126);
    upper = MultiplyBf16Pairs(spread & kCodeBits, kTwoToThe126);
  }

  __device__ static float DecodeScale(uint32_t byte) {
    const float scale = fmaxf(__uint_as_float(byte << 23), 0x1p-127F);  // Byte 0 is subnormal.
    return fmaf(scale, 0, scale);  // Turns the infinity of byte 255 into NaN.
  }

  template <unsigned kRows, unsigned kGroups, unsigned kThreads>
  struct Stage {
    // A row's scales have any alignment, so the aligned words around them are fetched.
    static constexpr unsigned kScaleWords = (kGroups + 6) / 4;
    static constexpr unsigned kScaleThreads = std::bit_ceil(kScaleWords);  // To a row.
    static_assert(kThreads / kScaleThreads % 4 == 0);  // A thread's rows are aligned alike.

    __device__ void Fetch(const WeightRows& rows, unsigned first_group) {
      const size_t start = rows.first * rows.groups;
      values.Fetch(rows.values + (start + first_group) * kPieceBytes, rows.groups * kPieceBytes,
                   rows.count, rows.groups - first_group);
      const unsigned own_row = threadIdx.x / kScaleThreads;
      const unsigned own_word = threadIdx.x % kScaleThreads;
      const unsigned offset = (own_row * rows.groups + first_group) / 4 * 4 + 4 * own_word;
      if (own_word >= kScaleWords || offset >= (own_row + 1) * rows.groups) return;
#pragma unroll
      for (unsigned row = 0; row < kRows; row += kThreads / kScaleThreads) {
        if (own_row + row < rows.count) {
          FetchWord(SharedAddress(&scales[own_row + row][4 * own_word]),
                    rows.scales + start + offset + size_t{rows.groups} * row);
        }
      }
    }

    __device__ WeightFragment Decode(const WeightRows& rows, unsigned first_group, unsigned row,
                                     unsigned group) {
      const unsigned lane = threadIdx.x % kWarpLanes;
      const unsigned skew = (lane / 4 * rows.groups + first_group) % 4;
      uint32_t words[2];
      LoadMatrices(values.At(row + lane % 16, group), words);
      WeightFragment fragment;
#pragma unroll
      for (unsigned i = 0; i < 2; ++i) {
        DecodeCodes(words[i] << 8, words[i] << 2, fragment.halves[0][i], fragment.halves[0][2 + i]);
        DecodeCodes(words[i], words[i] >> 6, fragment.halves[1][i], fragment.halves[1][2 + i]);
        fragment.scales[i] = DecodeScale(scales[row + 8 * i + lane / 4][skew + group]);
      }
      return fragment;
    }

    SharedTile<kRows, kGroups, kThreads> values;
    uint8_t scales[kRows][4 * kScaleWords];
  };
};

// Calls `use` with the type above that matches `encoding`.
template <typename Use>
void WithEncoding(Encoding encoding, const Use& use) {
  switch (encoding) {
    case Encoding::kBf16:
      return use(Bf16Weights{});
    case Encoding::kMxfp4:
      return use(Mxfp4Weights{});
  }
}

}  // namespace deltafin::cuda
