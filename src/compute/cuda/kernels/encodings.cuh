#pragma once

// How each encoding of weights reaches the tensor cores. An encoding gives:
//   Column(place)  the column of a group that it delivers at each of the 32 places of the multiply
//   Stage          shared memory for kRows by kGroups, with Fetch to fill it and Decode to read it

#include "compute/cuda/kernels/launch.cuh"
#include "compute/cuda/kernels/product.h"
#include "compute/cuda/kernels/ptx.cuh"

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

  template <unsigned kRows, unsigned kGroups>
  struct Stage {
    static constexpr unsigned kGroupPieces = kGroupColumns * 2 / kPieceBytes;

    template <unsigned kThreads>
    __device__ void Fetch(const WeightRows& rows, unsigned first_group) {
      constexpr unsigned kGroupBytes = kGroupPieces * kPieceBytes;
      values.template Fetch<kThreads>(
          rows.values + (rows.first * rows.groups + first_group) * kGroupBytes,
          rows.groups * kGroupBytes, rows.count, (rows.groups - first_group) * kGroupPieces);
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

    SharedTile<kRows, kGroups * kGroupPieces> values;
  };
};

struct Mxfp4Weights {
  // A lane holds one word of eight codes, and pairs code j with code j + 4.
  __device__ static unsigned Column(unsigned place) {
    return 8 * (place % 8 / 2) + place / 8 + 4 * (place % 2);
  }

  // Decodes the top two codes of each half of `word`. With its sign in bit 15 and the rest in bits
  // 8 to 6, a code reads as its value times 2^-126.
  __device__ static void DecodeTopCodes(uint32_t word, uint32_t& lower, uint32_t& upper) {
    constexpr uint32_t kCodeBits = 0x81C081C0;
    constexpr uint32_t kTwoToThe126 = 0x7E807E80;
    const uint32_t spread = SelectBits(0x01FF01FF, word >> 6, word);
    lower = MultiplyBf16Pairs((spread << 4) & kCodeBits, kTwoToThe126);
    upper = MultiplyBf16Pairs(spread & kCodeBits, kTwoToThe126);
  }

  __device__ static float DecodeScale(uint32_t byte) {
    const float scale = __uint_as_float(max(byte << 23, 1U << 22));  // Byte 0 is subnormal.
    return fmaf(scale, 0, scale);  // Turns the infinity of byte 255 into NaN.
  }

  template <unsigned kRows, unsigned kGroups>
  struct Stage {
    // A row's scales have any alignment, so the aligned words around them are fetched.
    static constexpr unsigned kScaleWords = (kGroups + 6) / 4;

    template <unsigned kThreads>
    __device__ void Fetch(const WeightRows& rows, unsigned first_group) {
      const size_t start = rows.first * rows.groups;
      values.template Fetch<kThreads>(rows.values + (start + first_group) * kPieceBytes,
                                      rows.groups * kPieceBytes, rows.count,
                                      rows.groups - first_group);
#pragma unroll
      for (unsigned first = 0; first < kRows * kScaleWords; first += kThreads) {
        const unsigned row = (first + threadIdx.x) / kScaleWords;
        const unsigned word = (first + threadIdx.x) % kScaleWords;
        const unsigned offset = (row * rows.groups + first_group) / 4 * 4 + 4 * word;
        if (row < rows.count && offset < (row + 1) * rows.groups) {
          FetchWord(&scales[row][4 * word], rows.scales + start + offset);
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
        DecodeTopCodes(words[i] << 8, fragment.halves[0][i], fragment.halves[0][2 + i]);
        DecodeTopCodes(words[i], fragment.halves[1][i], fragment.halves[1][2 + i]);
        fragment.scales[i] = DecodeScale(scales[row + 8 * i + lane / 4][skew + group]);
      }
      return fragment;
    }

    SharedTile<kRows, kGroups> values;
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
