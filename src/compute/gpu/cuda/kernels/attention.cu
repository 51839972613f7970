// A query is one head of one row. Each query attends to each cache block on its own, and the
// partial results are then merged in the order of the blocks.

#include <algorithm>

#include "base/error.h"
#include "compute/gpu/cuda/kernels/attention.h"
#include "compute/gpu/cuda/kernels/math.cuh"
#include "compute/gpu/cuda/kernels/shared_tile.cuh"

namespace deltafin::cuda {
namespace {

constexpr unsigned kThreads = 128;
constexpr unsigned kWarps = kThreads / kWarpLanes;
constexpr unsigned kPositions = kCacheBlockPositions;
constexpr unsigned kLanePositions = kPositions / kWarpLanes;
constexpr unsigned kStep = 16;  // Values of a key, or positions of latents, fetched at a time.
constexpr unsigned kPassColumns = 256;
constexpr unsigned kLaneFours = kPassColumns / 4 / kWarpLanes;

// A softmax that has not been divided out: its weights are exp(score - top), and add up to `total`.
struct alignas(8) Softmax {
  float top, total;
};

// Some consecutive queries against some consecutive cache blocks. Indices count from their first.
struct Batch {
  __device__ size_t Position(unsigned query) const {
    return first_position + (first_query + query) / heads;
  }
  __device__ float* HeadOf(const Rows& rows, unsigned query, unsigned head_dim) const {
    return RowAt(rows, (first_query + query) / heads) + (first_query + query) % heads * head_dim;
  }
  // How many of the block's positions the query sees.
  __device__ unsigned Visible(unsigned query, unsigned block) const {
    const size_t start = (first_block + block) * kPositions;
    const size_t end = Position(query) + 1;
    return end <= start ? 0 : min(end - start, size_t{kPositions});
  }
  __device__ size_t Partial(unsigned query, unsigned block) const {
    return size_t{query} * block_count + block;
  }

  unsigned heads, cache_dim, latent_dim;
  float score_divisor;
  Rows queries, out;
  size_t first_position;
  const float* const* blocks;
  size_t first_query, first_block;
  unsigned query_count, block_count;
  float* partial_latents;
  Softmax* partial_softmaxes;
  Softmax* merged_softmaxes;  // Carried between batches. The merged latents wait in `out`.
};

// Calls use(step, slot) for each step, while fetch(step + 1, other slot) is under way.
template <typename Fetch, typename Use>
__device__ void Pipeline(unsigned steps, const Fetch& fetch, const Use& use) {
  __syncthreads();
  fetch(0, 0);
  for (unsigned step = 0; step < steps; ++step) {
    CommitFetches();
    AwaitFetches<0>();
    __syncthreads();
    if (step + 1 < steps) fetch(step + 1, (step + 1) % 2);
    use(step, step % 2);
  }
}

// kRows positions by kColumns values of a cache block, in shared memory.
template <unsigned kRows, unsigned kColumns, CacheType kType>
class CacheTile {
 public:
  // Starts to copy the first `columns` of the first `rows`, from value `first` of the block.
  __device__ void Fetch(const float* block, size_t first, unsigned cache_dim, int rows,
                        int columns) {
    tile_.Fetch(reinterpret_cast<const std::byte*>(block) + first * kValueBytes,
                cache_dim * kValueBytes, rows, columns / static_cast<int>(kPieceValues));
  }

  __device__ float4 Four(unsigned row, unsigned four) const {
    if constexpr (kType == CacheType::kF32) {
      return *tile_.At(row, four);
    } else {
      const uint2 pairs = reinterpret_cast<const uint2*>(tile_.At(row, four / 2))[four % 2];
      return {__uint_as_float(pairs.x << 16), __uint_as_float(pairs.x & 0xFFFF0000),
              __uint_as_float(pairs.y << 16), __uint_as_float(pairs.y & 0xFFFF0000)};
    }
  }

 private:
  static constexpr unsigned kValueBytes = kType == CacheType::kF32 ? 4 : 2;
  static constexpr unsigned kPieceValues = kPieceBytes / kValueBytes;
  SharedTile<kRows, kColumns / kPieceValues, kThreads> tile_;
};

// One cache block against a tile of queries, kQueries to a warp.
template <unsigned kQueries, CacheType kType>
class BlockAttention {
 public:
  static constexpr unsigned kTileQueries = kWarps * kQueries;

  struct Shared {
    union {
      CacheTile<kPositions, kStep, kType> keys[2];
      CacheTile<kStep, kPassColumns, kType> latents[2];
    };
    SharedTile<kTileQueries, kStep / 4, kThreads> queries[2];
    alignas(16) float weights[kTileQueries][kPositions];
  };

  __device__ BlockAttention(const Batch& batch, Shared& shared)
      : batch_(batch),
        shared_(shared),
        cache_(batch.blocks[batch.first_block + blockIdx.y]),
        tile_visible_(batch.Visible(Query(kTileQueries - 1), blockIdx.y)) {
#pragma unroll
    for (unsigned q = 0; q < kQueries; ++q) visible_[q] = batch.Visible(Query(Own(q)), blockIdx.y);
  }

  __device__ void Run() {
    if (tile_visible_ == 0) return;
    float scores[kQueries][kLanePositions] = {};
    Score(scores);
#pragma unroll
    for (unsigned q = 0; q < kQueries; ++q) Weigh(q, scores[q]);
    for (unsigned column = 0; column < batch_.latent_dim; column += kPassColumns) Average(column);
  }

 private:
  __device__ static unsigned lane() { return threadIdx.x % kWarpLanes; }
  // The place in the tile of the warp's query q.
  __device__ static unsigned Own(unsigned q) { return threadIdx.x / kWarpLanes * kQueries + q; }
  // Places past the end repeat the last query, and store nothing.
  __device__ unsigned Query(unsigned place) const {
    return min(blockIdx.x * kTileQueries + place, batch_.query_count - 1);
  }
  __device__ bool Exists(unsigned q) const {
    return blockIdx.x * kTileQueries + Own(q) < batch_.query_count;
  }

  __device__ void Score(float (&scores)[kQueries][kLanePositions]) {
    constexpr unsigned kPieces = kStep / 4;
    static_assert(kTileQueries * kPieces <= kThreads);
    const unsigned place = threadIdx.x / kPieces;
    const unsigned piece = threadIdx.x % kPieces;
    const float* query = batch_.HeadOf(batch_.queries, Query(place), batch_.cache_dim) + 4 * piece;
    Pipeline(
        batch_.cache_dim / kStep,
        [&](unsigned step, unsigned slot) {
          shared_.keys[slot].Fetch(cache_, step * kStep, batch_.cache_dim, tile_visible_, kStep);
          if (place < kTileQueries) {
            FetchPiece(SharedAddress(shared_.queries[slot].At(place, piece)), query + step * kStep);
          }
        },
        [&](unsigned /*step*/, unsigned slot) {
#pragma unroll 2
          for (unsigned four = 0; four < kPieces; ++four) {
            float4 keys[kLanePositions];
#pragma unroll
            for (unsigned p = 0; p < kLanePositions; ++p) {
              keys[p] = shared_.keys[slot].Four(p * kWarpLanes + lane(), four);
            }
#pragma unroll
            for (unsigned q = 0; q < kQueries; ++q) {
              const float4 values = *shared_.queries[slot].At(Own(q), four);
#pragma unroll
              for (unsigned p = 0; p < kLanePositions; ++p) {
                scores[q][p] = AddDot(values, keys[p], scores[q][p]);
              }
            }
          }
        });
  }

  __device__ void Weigh(unsigned q, float (&scores)[kLanePositions]) {
    float top = -INFINITY;
#pragma unroll
    for (unsigned p = 0; p < kLanePositions; ++p) {
      const bool seen = p * kWarpLanes + lane() < visible_[q];
      scores[p] = seen ? scores[p] / batch_.score_divisor : -INFINITY;
      top = fmaxf(top, scores[p]);
    }
    top = MaxOverLanes(top);
    float total = 0;
#pragma unroll
    for (unsigned p = 0; p < kLanePositions; ++p) {
      const float weight = expf(scores[p] - top);
      shared_.weights[Own(q)][p * kWarpLanes + lane()] = weight;
      total += weight;
    }
    total = SumOverLanes(total);
    if (lane() == 0 && Exists(q)) {
      batch_.partial_softmaxes[batch_.Partial(Query(Own(q)), blockIdx.y)] = {top, total};
    }
  }

  // Unseen positions must be skipped and not just given no weight, since they may hold NaN.
  template <bool kAllSeen>
  __device__ void AddLatents(unsigned step, unsigned slot, float4 (&sums)[kQueries][kLaneFours]) {
#pragma unroll 1
    for (unsigned first = 0; first < kStep; first += 4) {
      const unsigned position = step * kStep + first;
      float4 latents[4][kLaneFours];
#pragma unroll
      for (unsigned i = 0; i < 4 * kLaneFours; ++i) {
        latents[i % 4][i / 4] =
            shared_.latents[slot].Four(first + i % 4, i / 4 * kWarpLanes + lane());
      }
#pragma unroll
      for (unsigned q = 0; q < kQueries; ++q) {
        const float4 four = LoadFour(&shared_.weights[Own(q)][position]);
        const float weights[] = {four.x, four.y, four.z, four.w};
#pragma unroll
        for (unsigned i = 0; i < 4 * kLaneFours; ++i) {
          if (kAllSeen || position + i % 4 < visible_[q]) {
            AddScaled(weights[i % 4], latents[i % 4][i / 4], sums[q][i / 4]);
          }
        }
      }
    }
  }

  __device__ void Average(unsigned first_column) {
    float4 sums[kQueries][kLaneFours] = {};
    Pipeline((tile_visible_ + kStep - 1) / kStep,
             [&](unsigned step, unsigned slot) {
               shared_.latents[slot].Fetch(
                   cache_, size_t{step} * kStep * batch_.cache_dim + first_column, batch_.cache_dim,
                   kStep, batch_.latent_dim - first_column);
             },
             [&](unsigned step, unsigned slot) {
               if ((step + 1) * kStep <= visible_[0]) {
                 AddLatents<true>(step, slot, sums);
               } else {
                 AddLatents<false>(step, slot, sums);
               }
             });
#pragma unroll
    for (unsigned q = 0; q < kQueries; ++q) {
      float* partial =
          batch_.partial_latents + batch_.Partial(Query(Own(q)), blockIdx.y) * batch_.latent_dim;
#pragma unroll
      for (unsigned i = 0; i < kLaneFours; ++i) {
        const unsigned column = first_column + 4 * (i * kWarpLanes + lane());
        if (Exists(q) && column < batch_.latent_dim) {
          *reinterpret_cast<float4*>(partial + column) = sums[q][i];
        }
      }
    }
  }

  const Batch& batch_;
  Shared& shared_;
  const float* cache_;
  const unsigned tile_visible_;
  unsigned visible_[kQueries];
};

template <typename Attention>
__global__ void __launch_bounds__(kThreads, 1) BlockKernel(const __grid_constant__ Batch batch) {
  extern __shared__ __align__(128) uint4 shared[];
  Attention(batch, *reinterpret_cast<typename Attention::Shared*>(shared)).Run();
}

template <typename Attention>
void LaunchBlocks(cudaStream_t stream, const Batch& batch) {
  static_assert(sizeof(typename Attention::Shared) <= kMostSharedBytes);
  const dim3 blocks(DivideUp(batch.query_count, Attention::kTileQueries), batch.block_count);
  Launch(BlockKernel<Attention>, {blocks, kThreads, sizeof(typename Attention::Shared)}, stream,
         batch);
}

template <unsigned kQueries>
void AttendToBlocks(cudaStream_t stream, CacheType type, const Batch& batch) {
  if (type == CacheType::kF32) {
    LaunchBlocks<BlockAttention<kQueries, CacheType::kF32>>(stream, batch);
  } else {
    LaunchBlocks<BlockAttention<kQueries, CacheType::kBf16>>(stream, batch);
  }
}

// A block of threads takes one query.
__global__ void MergeKernel(const __grid_constant__ Batch batch) {
  const unsigned query = blockIdx.x;
  const size_t end_block = batch.Position(query) / kPositions + 1;
  if (end_block <= batch.first_block) return;
  const unsigned blocks = min(end_block - batch.first_block, size_t{batch.block_count});
  const bool is_first = batch.first_block == 0;
  const bool is_last = batch.first_block + blocks == end_block;
  const Softmax earlier = is_first ? Softmax{-INFINITY, 0} : batch.merged_softmaxes[query];
  __syncthreads();

  float* out = batch.HeadOf(batch.out, query, batch.latent_dim);
  for (unsigned column = 4 * threadIdx.x; column < batch.latent_dim; column += 4 * kThreads) {
    Softmax merged = earlier;
    float4 sum = is_first ? float4{} : LoadFour(out + column);
#pragma unroll 8
    for (unsigned block = 0; block < blocks; ++block) {
      const size_t partial = batch.Partial(query, block);
      const Softmax next = batch.partial_softmaxes[partial];
      const float top = fmaxf(merged.top, next.top);
      const float kept = expf(merged.top - top);
      const float added = expf(next.top - top);
      merged = {top, fmaf(added, next.total, kept * merged.total)};
      sum = {kept * sum.x, kept * sum.y, kept * sum.z, kept * sum.w};
      AddScaled(added, LoadFour(batch.partial_latents + partial * batch.latent_dim + column), sum);
    }
    const float divisor = is_last ? merged.total : 1;
    *reinterpret_cast<float4*>(out + column) = {sum.x / divisor, sum.y / divisor, sum.z / divisor,
                                                sum.w / divisor};
    if (column == 0) batch.merged_softmaxes[query] = merged;
  }
}

}  // namespace

void Attend(cudaStream_t stream, std::span<std::byte> scratch, const MlaShape& shape, Rows queries,
            size_t first_position, const float* const* blocks, Rows out) {
  constexpr size_t kMostBatchQueries = 8192;
  constexpr size_t kMostBatchBlocks = 4096;
  constexpr size_t kPartialsToFillGpu = 2048;
  const size_t room = scratch.size() / (shape.latent_dim * sizeof(float) + 2 * sizeof(Softmax));
  DELTAFIN_ASSERT(room > 0);
  auto* latents = reinterpret_cast<float*>(scratch.data());
  auto* softmaxes = reinterpret_cast<Softmax*>(latents + room * shape.latent_dim);
  Batch batch = {.heads = static_cast<unsigned>(shape.heads),
                 .cache_dim = static_cast<unsigned>(shape.cache_dim()),
                 .latent_dim = static_cast<unsigned>(shape.latent_dim),
                 .score_divisor = sqrtf(shape.query_dim()),
                 .queries = queries,
                 .out = out,
                 .first_position = first_position,
                 .blocks = blocks,
                 .partial_latents = latents,
                 .partial_softmaxes = softmaxes,
                 .merged_softmaxes = softmaxes + room};

  const size_t all_queries = queries.count * shape.heads;
  for (; batch.first_query < all_queries; batch.first_query += batch.query_count) {
    batch.query_count = std::min({all_queries - batch.first_query, room, kMostBatchQueries});
    const size_t last_row = (batch.first_query + batch.query_count - 1) / shape.heads;
    const size_t end_block = (first_position + last_row) / kPositions + 1;
    for (batch.first_block = 0; batch.first_block < end_block;
         batch.first_block += batch.block_count) {
      batch.block_count =
          std::min({end_block - batch.first_block, room / batch.query_count, kMostBatchBlocks});
      if (batch.query_count * batch.block_count >= kPartialsToFillGpu) {
        AttendToBlocks<8>(stream, shape.cache_type, batch);
      } else {
        AttendToBlocks<2>(stream, shape.cache_type, batch);
      }
      Launch(MergeKernel, {dim3(batch.query_count), kThreads}, stream, batch);
    }
  }
}

}  // namespace deltafin::cuda
