// Attention with no mask. A block of threads takes one head of a tile of queries through all keys,
// a tile at a time, and rescales what it has summed whenever a higher score turns up.

#include "base/error.h"
#include "compute/gpu/cuda/kernels/attention.h"
#include "compute/gpu/cuda/kernels/math.cuh"
#include "compute/gpu/cuda/kernels/ptx.cuh"

namespace deltafin::cuda {
namespace {

constexpr unsigned kTile = 64;
// A team of lanes shares some queries. Each lane scores some of the keys, and sums some columns.
constexpr unsigned kTeamLanes = 16;
constexpr unsigned kQueries = 8;
constexpr unsigned kKeys = kTile / kTeamLanes;
constexpr unsigned kFours = kWidestHead / 4 / kTeamLanes;
constexpr unsigned kThreads = kTile / kQueries * kTeamLanes;

// The padding puts neighbouring rows in different banks.
using HeadTile = float[kTile][kWidestHead + 4];

struct Shared {
  alignas(16) HeadTile queries;
  alignas(16) HeadTile terms;  // The keys, and then their values.
  alignas(16) float weights[kTile][kTile + 4];
};

// Rows past the end repeat the last.
__device__ void FetchTile(const Rows& rows, size_t first, unsigned head_dim, HeadTile& tile) {
  __syncthreads();
  const unsigned column = 4 * (threadIdx.x % kWarpLanes);
  for (unsigned row = threadIdx.x / kWarpLanes; row < kTile && column < head_dim;
       row += kThreads / kWarpLanes) {
    FetchPiece(SharedAddress(&tile[row][column]),
               RowAt(rows, min(first + row, rows.count - 1)) + blockIdx.y * head_dim + column);
  }
  CommitFetches();
  AwaitFetches<0>();
  __syncthreads();
}

class TileAttention {
 public:
  __device__ TileAttention(unsigned head_dim, Shared& shared)
      : head_dim_(head_dim), shared_(shared) {
#pragma unroll
    for (float& top : tops_) top = -INFINITY;
  }

  // Computes the softmax weights of the keys in the tile, of which `count` exist.
  __device__ void Weigh(size_t count) {
    float scores[kQueries][kKeys] = {};
#pragma unroll 2
    for (unsigned column = 0; column < head_dim_; column += 4) {
      float4 keys[kKeys];
#pragma unroll
      for (unsigned k = 0; k < kKeys; ++k) keys[k] = LoadFour(&shared_.terms[Key(k)][column]);
#pragma unroll
      for (unsigned q = 0; q < kQueries; ++q) {
        const float4 query = LoadFour(&shared_.queries[Query(q)][column]);
#pragma unroll
        for (unsigned k = 0; k < kKeys; ++k) scores[q][k] = AddDot(query, keys[k], scores[q][k]);
      }
    }
#pragma unroll
    for (unsigned q = 0; q < kQueries; ++q) WeighScores(q, scores[q], count);
  }

  // Adds the tile's weighted values. Columns past the head sum garbage, and are never stored.
  __device__ void AddValues() {
#pragma unroll 2
    for (unsigned first = 0; first < kTile; first += 4) {
      float4 values[4][kFours];
#pragma unroll
      for (unsigned i = 0; i < 4 * kFours; ++i)
        values[i % 4][i / 4] = LoadFour(&shared_.terms[first + i % 4][Column(i / 4)]);
#pragma unroll
      for (unsigned q = 0; q < kQueries; ++q) {
        const float4 four = LoadFour(&shared_.weights[Query(q)][first]);
        const float weights[] = {four.x, four.y, four.z, four.w};
#pragma unroll
        for (unsigned i = 0; i < 4 * kFours; ++i)
          AddScaled(weights[i % 4], values[i % 4][i / 4], sums_[q][i / 4]);
      }
    }
  }

  __device__ void Store(const Rows& out) const {
#pragma unroll
    for (unsigned q = 0; q < kQueries; ++q) {
      const float total = SumOverLanes<kTeamLanes>(totals_[q]);
      const size_t row = size_t{blockIdx.x} * kTile + Query(q);
#pragma unroll
      for (unsigned i = 0; i < kFours; ++i) {
        if (row >= out.count || Column(i) >= head_dim_) continue;
        const float4 sum = sums_[q][i];
        *reinterpret_cast<float4*>(RowAt(out, row) + blockIdx.y * head_dim_ + Column(i)) = {
            sum.x / total, sum.y / total, sum.z / total, sum.w / total};
      }
    }
  }

 private:
  __device__ static unsigned Query(unsigned q) {
    return q * (kTile / kQueries) + threadIdx.x / kTeamLanes;
  }
  __device__ static unsigned Key(unsigned k) { return k * kTeamLanes + threadIdx.x % kTeamLanes; }
  __device__ static unsigned Column(unsigned four) { return 4 * Key(four); }

  __device__ void WeighScores(unsigned q, float (&scores)[kKeys], size_t count) {
    const float scale = 1 / sqrtf(head_dim_);
    float top = tops_[q];
#pragma unroll
    for (unsigned k = 0; k < kKeys; ++k) {
      scores[k] = Key(k) < count ? scores[k] * scale : -INFINITY;
      top = fmaxf(top, scores[k]);
    }
    top = MaxOverLanes<kTeamLanes>(top);
    const float kept = expf(tops_[q] - top);
    tops_[q] = top;
    totals_[q] *= kept;
#pragma unroll
    for (float4& sum : sums_[q]) sum = {kept * sum.x, kept * sum.y, kept * sum.z, kept * sum.w};
#pragma unroll
    for (unsigned k = 0; k < kKeys; ++k) {
      const float weight = expf(scores[k] - top);
      shared_.weights[Query(q)][Key(k)] = weight;
      totals_[q] += weight;
    }
  }

  const unsigned head_dim_;
  Shared& shared_;
  float tops_[kQueries];
  float totals_[kQueries] = {};  // Sums of the weights of this lane's keys.
  float4 sums_[kQueries][kFours] = {};
};

__global__ void __launch_bounds__(kThreads, 2)
    FullAttentionKernel(unsigned head_dim, Rows queries, Rows keys, Rows values, Rows out) {
  extern __shared__ __align__(128) uint4 memory[];
  Shared& shared = *reinterpret_cast<Shared*>(memory);
  TileAttention attention(head_dim, shared);
  FetchTile(queries, size_t{blockIdx.x} * kTile, head_dim, shared.queries);
  for (size_t first = 0; first < keys.count; first += kTile) {
    FetchTile(keys, first, head_dim, shared.terms);
    attention.Weigh(keys.count - first);
    FetchTile(values, first, head_dim, shared.terms);
    attention.AddValues();
  }
  attention.Store(out);
}

}  // namespace

void AttendToAll(cudaStream_t stream, size_t head_dim, Rows queries, Rows keys, Rows values,
                 Rows out) {
  static_assert(sizeof(Shared) <= kMostSharedBytes);
  DELTAFIN_ASSERT(head_dim <= kWidestHead);
  const dim3 blocks(DivideUp(queries.count, kTile), queries.width / head_dim);
  Launch(FullAttentionKernel, {blocks, kThreads, sizeof(Shared)}, stream,
         static_cast<unsigned>(head_dim), queries, keys, values, out);
}

}  // namespace deltafin::cuda
