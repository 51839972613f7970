#pragma once

// How each encoding of weights reaches the tensor cores. weight_tile.cuh says what each provides.

#include <bit>

#include "compute/gpu/cuda/kernels/weight_tile.cuh"

namespace deltafin::cuda {

struct Bf16Weights {
  using RowState = NoRowState;

  __device__ static unsigned Column(unsigned place) { return place; }

  template <unsigned kRows, unsigned kGroups, unsigned kThreads>
  struct Stage : ValueTile<kRows, kGroups, kThreads, 4> {
    __device__ WeightFragment Decode(const WeightRows& /*rows*/, unsigned /*first_group*/,
                                     unsigned row, unsigned group,
                                     RowState (& /*states*/)[2]) const {
      WeightFragment fragment = {.scales = {1, 1}};
      this->Read(row, group, 0, fragment.halves[0]);
      this->Read(row, group, 2, fragment.halves[1]);
      return fragment;
    }
  };
};

// Gives the very fragments that Bf16Weights gives for the same matrix, and so the same sums.
struct PackedWeights {
  // A row's base, and a cursor in its escapes. It stops only at those of this lane and slice.
  class RowState {
   public:
    __device__ void Load(const WeightRows& rows, unsigned row) {
      PackedRow packed = {};
      if (row < rows.count)
        packed = reinterpret_cast<const PackedRow*>(rows.scales)[rows.first + row];
      bases_ = packed.base * kEachByte;
      first_ = packed.first_escape;
      end_ = first_ + packed.escapes;
    }

    __device__ void Rewind(const WeightRows& rows, unsigned slice) {
      batch_ = first_ - kBatchEscapes;
      own_ = 0;
      Seek(rows, slice);
    }

    // The high bytes of the lane's weights, in the places that their low bytes have in the group's
    // two pieces.
    __device__ void DecodeCodes(uint32_t codes, uint32_t (&highs)[2]) const {
      constexpr uint32_t kSigns = 0x80 * kEachByte;
      constexpr uint32_t kLevels = 7 * kEachByte;
      highs[0] = SelectBits(kSigns, codes << 4, (codes & kLevels) + bases_);
      highs[1] = SelectBits(kSigns, codes, (codes >> 4 & kLevels) + bases_);
    }

    // The groups are consecutive, and in one chunk. `lane_row` is 0 or 1.
    template <unsigned kCount>
    __device__ void Restore(const WeightRows& rows, unsigned first_group, unsigned lane_row,
                            WeightFragment (&fragments)[kCount]) {
      const unsigned first_column = first_group * kGroupColumns;
      while (escape_.column < first_column + kCount * kGroupColumns) {
        const unsigned column = escape_.column - first_column;
        const uint32_t mask = 0xFF00U << 16 * (column % 2);
        // Registers cannot be indexed, so each one that holds this row is offered the escape.
#pragma unroll
        for (unsigned i = 0; i < 4 * kCount; ++i) {
          uint32_t& pair = fragments[i / 4].halves[i / 2 % 2][i % 2 * 2 + lane_row];
          pair = SelectBits(column / 8 == i ? mask : 0, escape_.high_byte * kEachByte, pair);
        }
        Seek(rows, SliceOf(first_group));
      }
      __syncwarp();
    }

   private:
    static constexpr uint32_t kEachByte = 0x01010101;
    static constexpr uint32_t kBatchEscapes = 32;
    static constexpr PackedEscape kNoEscape = {0, 0xFFFFFF};  // Beyond any column.

    __device__ static const PackedEscape* Escapes(const WeightRows& rows) {
      return reinterpret_cast<const PackedEscape*>(rows.scales +
                                                   rows.matrix_rows * sizeof(PackedRow));
    }

    // One escape in 16 is the lane's own, and the warp waits while any lane searches. So they are
    // marked a batch at a time, the first of which all lanes go through together.
    __device__ void Seek(const WeightRows& rows, unsigned slice) {
#pragma unroll 1
      while (own_ == 0 && batch_ + kBatchEscapes < end_) {
        batch_ += kBatchEscapes;
        MarkOwn(Escapes(rows) + batch_, min(end_ - batch_, kBatchEscapes), slice);
      }
      escape_ = kNoEscape;
      if (own_ != 0) escape_ = Escapes(rows)[batch_ + __ffs(own_) - 1];
      own_ &= own_ - 1;
    }

    __device__ void MarkOwn(const PackedEscape* batch, unsigned count, unsigned slice) {
      constexpr unsigned kLoadsAtOnce = 4;
#pragma unroll 1
      for (unsigned first = 0; first < count; first += kLoadsAtOnce) {
#pragma unroll
        for (unsigned i = 0; i < kLoadsAtOnce; ++i) {
          const unsigned index = min(first + i, count - 1);
          const PackedEscape escape = batch[index];
          const unsigned column = escape.column;
          const bool is_own =
              SliceOf(column / kGroupColumns) == slice && column % 8 / 2 == threadIdx.x % 4;
          own_ |= uint32_t{is_own} << index;
        }
      }
    }

    uint32_t bases_;  // The row's base, repeated in each byte.
    uint32_t first_, end_;
    uint32_t batch_;  // The index of its first escape.
    uint32_t own_;    // A bit for each of the batch's that is the lane's, and comes after escape_.
    PackedEscape escape_ = {};
  };

  __device__ static unsigned Column(unsigned place) { return place; }

  template <unsigned kRows, unsigned kGroups, unsigned kThreads>
  struct Stage : ValueTile<kRows, kGroups, kThreads, kPackedGroupBytes / kPieceBytes> {
    __device__ WeightFragment Decode(const WeightRows& /*rows*/, unsigned /*first_group*/,
                                     unsigned row, unsigned group, RowState (&states)[2]) const {
      uint32_t lows[4];
      uint32_t codes[2];
      this->Read(row, group, 0, lows);
      this->Read(row, group, kPackedCodesOffset / kPieceBytes, codes);
      uint32_t highs[2][2];
#pragma unroll
      for (unsigned i = 0; i < 2; ++i) states[i].DecodeCodes(codes[i], highs[i]);

      WeightFragment fragment = {.scales = {1, 1}};
#pragma unroll
      for (unsigned i = 0; i < 4; ++i) {
        fragment.halves[0][i] = __byte_perm(lows[i], highs[i % 2][i / 2], 0x6240);
        fragment.halves[1][i] = __byte_perm(lows[i], highs[i % 2][i / 2], 0x7351);
      }
      return fragment;
    }
  };
};

struct Int8Weights {
  struct RowState : NoRowState {
    __device__ void Load(const WeightRows& rows, unsigned row) {
      scale = row < rows.count ? reinterpret_cast<const float*>(rows.scales)[rows.first + row] : 0;
    }

    float scale;
  };

  // A lane holds one word of four bytes from each piece, and pairs byte j with byte j + 2.
  __device__ static unsigned Column(unsigned place) {
    return place / 16 * 16 + 4 * (place % 8 / 2) + place % 16 / 8 + 2 * (place % 2);
  }

  // Decodes bytes 0 and 2. Under the exponent of 128, a byte's low seven bits read as 128 more than
  // they are, and its sign bit alone reads as 128 or 256.
  __device__ static uint32_t DecodeBytes(uint32_t bytes) {
    return AddBf16Pairs(SelectBits(0x007F007F, bytes, 0x43004300),
                        SelectBits(0x00800080, bytes, 0xC300C300));
  }

  template <unsigned kRows, unsigned kGroups, unsigned kThreads>
  struct Stage : ValueTile<kRows, kGroups, kThreads, 2> {
    __device__ WeightFragment Decode(const WeightRows& /*rows*/, unsigned /*first_group*/,
                                     unsigned row, unsigned group, RowState (&states)[2]) const {
      uint32_t words[4];
      this->Read(row, group, 0, words);
      WeightFragment fragment = {.scales = {states[0].scale, states[1].scale}};
#pragma unroll
      for (unsigned i = 0; i < 4; ++i) {
        fragment.halves[i / 2][i % 2] = DecodeBytes(words[i]);
        fragment.halves[i / 2][i % 2 + 2] = DecodeBytes(words[i] >> 8);
      }
      return fragment;
    }
  };
};

struct Mxfp4Weights {
  using RowState = NoRowState;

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
    static constexpr unsigned kScaleThreads = std::bit_ceil(kScaleWords);  // Per row.
    static_assert(kThreads / kScaleThreads % 4 == 0);  // A thread's rows are aligned alike.

    __device__ void Fetch(const WeightRows& rows, unsigned first_group) {
      const size_t start = rows.first * rows.groups;
      values.Fetch(rows, first_group);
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
                                     unsigned group, RowState (& /*states*/)[2]) const {
      const unsigned lane = threadIdx.x % kWarpLanes;
      const unsigned skew = (lane / 4 * rows.groups + first_group) % 4;
      uint32_t words[2];
      values.Read(row, group, 0, words);
      WeightFragment fragment;
#pragma unroll
      for (unsigned i = 0; i < 2; ++i) {
        DecodeCodes(words[i] << 8, words[i] << 2, fragment.halves[0][i], fragment.halves[0][2 + i]);
        DecodeCodes(words[i], words[i] >> 6, fragment.halves[1][i], fragment.halves[1][2 + i]);
        fragment.scales[i] = DecodeScale(scales[row + 8 * i + lane / 4][skew + group]);
      }
      return fragment;
    }

    ValueTile<kRows, kGroups, kThreads, 1> values;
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
    case Encoding::kPacked:
      return use(PackedWeights{});
    case Encoding::kInt8:
      return use(Int8Weights{});
  }
}

}  // namespace deltafin::cuda
