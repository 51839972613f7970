// This product runs down the columns of its matrix, so it is done in F32 and not on tensor cores.

#include "base/error.h"
#include "compute/gpu/cuda/kernels/attention.h"
#include "compute/gpu/cuda/kernels/math.cuh"

namespace deltafin::cuda {
namespace {

constexpr unsigned kThreads = 128;
constexpr unsigned kKeysAtOnce = 8;
static_assert(kWidthStep % kKeysAtOnce == 0);

__device__ float2 WidenPair(uint32_t pair) {
  return {__uint_as_float(pair << 16), __uint_as_float(pair & 0xFFFF0000)};
}

// Each Pair type holds the weights of one row at an even column and the next. Loading is apart from
// decoding, which may branch, so that several rows can be under way at once.
struct Bf16Pair {
  __device__ void Load(const WeightView& matrix, size_t row, unsigned column) {
    bits = reinterpret_cast<const uint32_t*>(matrix.values)[(row * matrix.shape.cols + column) / 2];
  }
  __device__ float2 Decode(const WeightView& /*matrix*/, unsigned /*column*/) const {
    return WidenPair(bits);
  }

  uint32_t bits;
};

struct PackedPair {
  __device__ void Load(const WeightView& matrix, size_t row, unsigned column) {
    const auto* group = reinterpret_cast<const uint32_t*>(
        matrix.values + (row * matrix.shape.cols + column) / kWidthStep * kPackedGroupBytes);
    lows = group[column % 16 / 2];
    codes = group[kPackedCodesOffset / sizeof(uint32_t) + column % 8 / 2];
    record = reinterpret_cast<const PackedRow*>(matrix.scales)[row];
  }

  __device__ float2 Decode(const WeightView& matrix, unsigned column) const {
    constexpr uint32_t kBoth = 0x00010001;
    const uint32_t own_codes = codes >> column % kWidthStep / 8 * 4;
    const uint32_t highs =
        (own_codes & 8 * kBoth) << 4 | ((own_codes & 7 * kBoth) + record.base * kBoth);
    uint32_t bits = highs << 8 | (lows >> column % kWidthStep / 16 * 8 & 0xFF * kBoth);

    const auto* escapes = reinterpret_cast<const PackedEscape*>(
        matrix.scales + matrix.shape.rows * sizeof(PackedRow));
#pragma unroll 1
    for (unsigned i = 0; i < record.escapes; ++i) {
      const PackedEscape escape = escapes[record.first_escape + i];
      if (escape.column / 2 != column / 2) continue;
      const unsigned shift = 8 + 16 * (escape.column % 2);
      bits = (bits & ~(0xFFU << shift)) | uint32_t{escape.high_byte} << shift;
    }
    return WidenPair(bits);
  }

  uint32_t lows, codes;
  PackedRow record;
};

struct Int8Pair {
  __device__ void Load(const WeightView& matrix, size_t row, unsigned column) {
    bytes = reinterpret_cast<const char2*>(matrix.values)[(row * matrix.shape.cols + column) / 2];
    scale = reinterpret_cast<const float*>(matrix.scales)[row];
  }
  __device__ float2 Decode(const WeightView& /*matrix*/, unsigned /*column*/) const {
    return {bytes.x * scale, bytes.y * scale};
  }

  char2 bytes;
  float scale;
};

// A thread takes two columns of one head, for kRows rows.
template <typename Pair, unsigned kRows>
__global__ void __launch_bounds__(kThreads, 4)
    AbsorbKernel(MlaShape shape, WeightView expansion, Rows queries, Rows out) {
  const size_t first_row = size_t{blockIdx.x} * kRows;
  const size_t head = blockIdx.y;
  const unsigned column = 2 * (blockIdx.z * kThreads + threadIdx.x);
  const size_t cache_dim = shape.latent_dim + shape.shared_key_dim;
  if (column >= cache_dim) return;

  const float* query[kRows];
#pragma unroll
  for (unsigned r = 0; r < kRows; ++r) {
    query[r] = RowAt(queries, min(first_row + r, queries.count - 1)) +
               head * (shape.key_dim + shape.shared_key_dim);
  }
  float2 sums[kRows] = {};
  if (column < shape.latent_dim) {
    const size_t first_key_row = head * (shape.key_dim + shape.value_dim);
#pragma unroll(kRows == 1 ? 4 : 1)
    for (size_t key = 0; key < shape.key_dim; key += kKeysAtOnce) {
      Pair pairs[kKeysAtOnce];
#pragma unroll
      for (unsigned i = 0; i < kKeysAtOnce; ++i) {
        pairs[i].Load(expansion, first_key_row + key + i, column);
      }
      float2 weights[kKeysAtOnce];
#pragma unroll
      for (unsigned i = 0; i < kKeysAtOnce; ++i) weights[i] = pairs[i].Decode(expansion, column);
#pragma unroll
      for (unsigned i = 0; i < kKeysAtOnce; i += 4) {
        const float2* w = weights + i;
#pragma unroll
        for (unsigned r = 0; r < kRows; ++r) {
          const float4 q = LoadFour(query[r] + key + i);
          sums[r] = {AddDot(q, {w[0].x, w[1].x, w[2].x, w[3].x}, sums[r].x),
                     AddDot(q, {w[0].y, w[1].y, w[2].y, w[3].y}, sums[r].y)};
        }
      }
    }
  } else {
#pragma unroll
    for (unsigned r = 0; r < kRows; ++r) {
      sums[r] =
          *reinterpret_cast<const float2*>(query[r] + shape.key_dim + column - shape.latent_dim);
    }
  }
#pragma unroll
  for (unsigned r = 0; r < kRows; ++r) {
    if (first_row + r >= out.count) break;
    *reinterpret_cast<float2*>(RowAt(out, first_row + r) + head * cache_dim + column) = sums[r];
  }
}

template <typename Pair>
void Absorb(cudaStream_t stream, const MlaShape& shape, const WeightView& expansion, Rows queries,
            Rows out) {
  constexpr unsigned kManyRows = 8;
  const bool many = queries.count >= kManyRows;
  const dim3 blocks(DivideUp(queries.count, many ? kManyRows : 1), shape.heads,
                    DivideUp(shape.cache_dim(), 2 * kThreads));
  Launch(many ? AbsorbKernel<Pair, kManyRows> : AbsorbKernel<Pair, 1>, {blocks, kThreads}, stream,
         shape, expansion, queries, out);
}

}  // namespace

void AbsorbQueries(cudaStream_t stream, const MlaShape& shape, const WeightView& expansion,
                   Rows queries, Rows out) {
  const Encoding encoding = expansion.shape.encoding;
  DELTAFIN_ASSERT(encoding != Encoding::kMxfp4);
  const auto absorb = encoding == Encoding::kPacked ? Absorb<PackedPair>
                      : encoding == Encoding::kInt8 ? Absorb<Int8Pair>
                                                    : Absorb<Bf16Pair>;
  absorb(stream, shape, expansion, queries, out);
}

}  // namespace deltafin::cuda
