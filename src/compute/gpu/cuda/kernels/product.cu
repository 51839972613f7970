#include "compute/gpu/cuda/kernels/product.h"
#include "compute/gpu/cuda/kernels/tilings.cuh"

namespace deltafin::cuda {
namespace {

constexpr unsigned kTermPieces = kGroupColumns * sizeof(uint16_t) / kPieceBytes;
constexpr unsigned kGroupTermPieces = kTerms * kTermPieces;

// One block's part of a product.
template <typename Weights, size_t kTiling>
class Block {
  static constexpr Tiling kPlan = Tilings<Weights>::kAll[kTiling];
  static constexpr unsigned kRowWarps = kPlan.row_warps;
  static constexpr unsigned kTokenWarps = kPlan.token_warps;
  static constexpr unsigned kRowTiles = kPlan.row_tiles;
  static constexpr unsigned kTokenTilesOfWarp = DivideUp(kPlan.tokens, kTileTokens* kTokenWarps);
  static constexpr unsigned kGroups = kPlan.groups;
  static constexpr unsigned kDecodedGroups = kPlan.decoded_groups;
  static constexpr unsigned kStageGroups = kGroups * kPlan.slice_warps;
  static constexpr unsigned kStages = kPlan.stages;
  // Whether each slice has its own warp. If not, each warp goes through the slices in order.
  static constexpr bool kSlicesAtOnce = kPlan.slice_warps > 1;

  static_assert(kPlan.tokens == kTokenTiles[kTiling] && kChunkGroups % kGroups == 0 &&
                kGroups % kDecodedGroups == 0);
  static_assert(!kSlicesAtOnce ||
                (kPlan.slice_warps == kSlices && kGroups == kChunkGroups && kPlan.tokens == 1));

 public:
  static constexpr unsigned kResidentBlocks = kPlan.resident_blocks;
  static constexpr unsigned kTokens = kPlan.tokens;
  static constexpr unsigned kRows = kRowWarps * kRowTiles * kTileRows;
  static constexpr unsigned kThreads = kRowWarps * kTokenWarps * kPlan.slice_warps * kWarpLanes;

  struct Stage {
    typename Weights::template Stage<kRows, kStageGroups, kThreads> weights;
    SharedTile<kTokens, kStageGroups * kGroupTermPieces, kThreads> terms;
  };
  union Shared {
    Stage stages[kStages];
    float slice_sums[kSlices][kRows];
  };
  static_assert(sizeof(Shared) <= kMostSharedBytes);

  __device__ Block(const ProductSet& set, const Product& product, size_t first_row,
                   size_t first_token)
      : product_(product),
        weights_{product.values,
                 product.scales,
                 set.shape.rows,
                 product.first_row + first_row,
                 static_cast<unsigned>(min(set.rows - first_row, size_t{kRows})),
                 static_cast<unsigned>(set.shape.cols / kGroupColumns)},
        out_(product.out + first_row),
        first_token_(first_token),
        tokens_(min(product.tokens - first_token, size_t{kTokens})),
        terms_stride_bytes_(set.terms_stride_bytes),
        out_stride_(set.out_stride) {}

  __device__ void Run(Shared& shared) {
    ForEachRow([&](RowState& state, unsigned row) { state.Load(weights_, row); });
    unsigned next_fetch = 0;
    const auto fetch = [&](unsigned slot) {
      if (next_fetch < weights_.groups) {
        Fetch(shared.stages[slot], next_fetch);
        Advance(next_fetch);
      }
      CommitFetches();
    };
#pragma unroll 1
    for (unsigned slot = 0; slot + 1 < kStages; ++slot) fetch(slot);
    RewindRows(warp_slice());

    unsigned slot = 0;
    unsigned free_slot = kStages - 1;
    for (unsigned first_group = 0; first_group < weights_.groups;) {
      AwaitFetches<kStages - 2>();
      __syncthreads();
      fetch(free_slot);
      AddStage(shared.stages[slot], first_group);
      if (Advance(first_group)) {
        CloseSlice();
        RewindRows(SliceOf(first_group));
      }
      free_slot = slot;
      slot = slot + 1 == kStages ? 0 : slot + 1;
    }

    if constexpr (kSlicesAtOnce) {
      AddSlicesAndStore(shared);
    } else {
      Store();
    }
  }

 private:
  using RowState = typename Weights::RowState;

  __device__ static unsigned lane() { return threadIdx.x % kWarpLanes; }
  __device__ static unsigned warp() { return threadIdx.x / kWarpLanes; }
  __device__ static unsigned warp_row() { return warp() % kRowWarps * kRowTiles * kTileRows; }
  __device__ static unsigned warp_token() {
    return warp() / kRowWarps % kTokenWarps * kTokenTilesOfWarp * kTileTokens;
  }
  __device__ static unsigned warp_slice() { return kSlicesAtOnce ? warp() / kRowWarps : 0; }

  template <typename Visit>
  __device__ void ForEachRow(const Visit& visit) {
#pragma unroll
    for (unsigned m = 0; m < kRowTiles; ++m) {
#pragma unroll
      for (unsigned i = 0; i < 2; ++i) visit(row_states_[m][i], RowOfSum(m, 2 * i));
    }
  }
  __device__ void RewindRows(unsigned slice) {
    ForEachRow([&](RowState& state, unsigned /*row*/) { state.Rewind(weights_, slice); });
  }

  // Moves to the first group of the next stage, and tells whether that leaves a slice behind.
  __device__ bool Advance(unsigned& group) const {
    const unsigned slice = SliceOf(group);
    group += kStageGroups;
    if (kSlicesAtOnce) return false;
    if (group % kChunkGroups == 0) group += (kSlices - 1) * kChunkGroups;
    if (group < weights_.groups) return false;
    if (slice + 1 < kSlices) group = (slice + 1) * kChunkGroups;
    return true;
  }

  // Rows and tokens past the end are left as they are, since their sums are never stored.
  __device__ void Fetch(Stage& stage, unsigned first_group) const {
    stage.weights.Fetch(weights_, first_group);
    if (first_group == 0) AwaitPreviousKernel();  // The previous kernel writes the terms.
    stage.terms.Fetch(product_.terms + first_token_ * terms_stride_bytes_ +
                          first_group * kGroupTermPieces * kPieceBytes,
                      terms_stride_bytes_, tokens_,
                      (weights_.groups - first_group) * kGroupTermPieces);
  }

  __device__ void AddStage(Stage& stage, unsigned first_group) {
    const unsigned begin = warp_slice() * kGroups;
    const unsigned left = weights_.groups - first_group;
    if (kStageGroups == 1 || begin + kGroups <= left) {
#pragma unroll
      for (unsigned i = 0; i < kGroups; i += kDecodedGroups) {
        AddGroups<kDecodedGroups>(stage, first_group, begin + i);
      }
    } else {
#pragma unroll 1
      for (unsigned group = begin; group < left; ++group) AddGroups<1>(stage, first_group, group);
    }
  }

  template <unsigned kCount>
  __device__ void AddGroups(Stage& stage, unsigned first_group, unsigned begin) {
    WeightFragment weights[kCount][kRowTiles];
#pragma unroll
    for (unsigned m = 0; m < kRowTiles; ++m) {
      WeightFragment tile[kCount];
#pragma unroll
      for (unsigned i = 0; i < kCount; ++i) {
        tile[i] = stage.weights.Decode(weights_, first_group, warp_row() + m * kTileRows, begin + i,
                                       row_states_[m]);
      }
      row_states_[m][0].Restore(weights_, first_group + begin, 0, tile);
      row_states_[m][1].Restore(weights_, first_group + begin, 1, tile);
#pragma unroll
      for (unsigned i = 0; i < kCount; ++i) weights[i][m] = tile[i];
    }
#pragma unroll
    for (unsigned i = 0; i < kCount; ++i) AddGroup(stage, begin + i, weights[i]);
  }

  // Tensor cores truncate as they add, so they sum only one group, from zero and small terms first.
  __device__ void AddGroup(Stage& stage, unsigned group,
                           const WeightFragment (&weights)[kRowTiles]) {
#pragma unroll
    for (unsigned n = 0; n < kTokenTilesOfWarp; ++n) {
      const unsigned token = kTokens == 1 ? 0 : warp_token() + n * kTileTokens + lane() % 8;
      float sums[kRowTiles][4] = {};
#pragma unroll
      for (unsigned term = 0; term < kTerms; ++term) {
        uint32_t x[4];
        LoadMatrices(
            stage.terms.At(token, group * kGroupTermPieces + term * kTermPieces + lane() / 8), x);
#pragma unroll
        for (unsigned half = 0; half < 2; ++half) {
#pragma unroll
          for (unsigned m = 0; m < kRowTiles; ++m) {
            MultiplyTiles(weights[m].halves[half], x[2 * half], x[2 * half + 1], sums[m]);
          }
        }
      }
#pragma unroll
      for (unsigned m = 0; m < kRowTiles; ++m) {
#pragma unroll
        for (unsigned i = 0; i < 4; ++i) {
          slice_[m][n][i] = fmaf(sums[m][i], weights[m].scales[i / 2], slice_[m][n][i]);
        }
      }
    }
  }

  template <typename Visit>
  __device__ static void ForEachSum(const Visit& visit) {
#pragma unroll
    for (unsigned n = 0; n < kTokenTilesOfWarp; ++n) {
#pragma unroll
      for (unsigned m = 0; m < kRowTiles; ++m) {
#pragma unroll
        for (unsigned i = 0; i < 4; ++i) visit(m, n, i);
      }
    }
  }
  __device__ static unsigned RowOfSum(unsigned m, unsigned i) {
    return warp_row() + m * kTileRows + i / 2 * 8 + lane() / 4;
  }
  __device__ static unsigned TokenOfSum(unsigned n, unsigned i) {
    return warp_token() + n * kTileTokens + lane() % 4 * 2 + i % 2;
  }

  __device__ void CloseSlice() {
    ForEachSum([&](unsigned m, unsigned n, unsigned i) {
      total_[m][n][i] += slice_[m][n][i];
      slice_[m][n][i] = 0;
    });
  }

  __device__ void StoreSum(unsigned row, unsigned token, float sum) const {
    if (row >= weights_.count || token >= tokens_) return;
    size_t out_row = first_token_ + token;
    if (product_.out_rows != nullptr) out_row = __ldg(&product_.out_rows[out_row]);
    out_[out_row * out_stride_ + row] = sum;
  }

  __device__ void Store() const {
    ForEachSum([&](unsigned m, unsigned n, unsigned i) {
      StoreSum(RowOfSum(m, i), TokenOfSum(n, i), total_[m][n][i]);
    });
  }

  __device__ void AddSlicesAndStore(Shared& shared) const {
    __syncthreads();
    ForEachSum([&](unsigned m, unsigned n, unsigned i) {
      if (TokenOfSum(n, i) == 0) shared.slice_sums[warp_slice()][RowOfSum(m, i)] = slice_[m][n][i];
    });
    __syncthreads();
    if (threadIdx.x >= kRows) return;
    float total = 0;
    for (unsigned slice = 0; slice < kSlices; ++slice) {
      total += shared.slice_sums[slice][threadIdx.x];
    }
    StoreSum(threadIdx.x, 0, total);
  }

  const Product product_;
  const WeightRows weights_;
  float* const out_;
  const size_t first_token_;
  const unsigned tokens_;
  const uint32_t terms_stride_bytes_;
  const size_t out_stride_;
  RowState row_states_[kRowTiles][2];
  float slice_[kRowTiles][kTokenTilesOfWarp][4] = {};
  float total_[kRowTiles][kTokenTilesOfWarp][4] = {};
};

// Blocks that share weights are neighbours, so that all but one find them in the cache.
template <typename B>
__global__ void __launch_bounds__(B::kThreads, B::kResidentBlocks)
    ProductKernel(ProductSet set, unsigned token_tiles) {
  extern __shared__ __align__(128) uint4 shared[];
  const Product product = set.list != nullptr ? set.list[blockIdx.y] : set.only;
  const size_t first_token = size_t{blockIdx.x % token_tiles} * B::kTokens;
  if (first_token >= product.tokens) return;
  B(set, product, size_t{blockIdx.x / token_tiles} * B::kRows, first_token)
      .Run(*reinterpret_cast<typename B::Shared*>(shared));
}

template <typename B>
dim3 BlocksFor(const ProductSet& set) {
  return dim3(DivideUp(set.most_tokens, B::kTokens) * DivideUp(set.rows, B::kRows), set.count);
}

// Takes the smallest tile that holds the tokens, or an even smaller one if the next would leave
// most of a large GPU idle.
template <typename Weights, size_t kTiling = 0>
void MultiplyWith(cudaStream_t stream, const ProductSet& set) {
  using B = Block<Weights, kTiling>;
  if constexpr (kTiling + 1 < kTokenTiles.size()) {
    constexpr size_t kEnoughBlocks = std::array{8, 64, 128}[kTiling];
    const dim3 next = BlocksFor<Block<Weights, kTiling + 1>>(set);
    if (set.most_tokens > B::kTokens && size_t{next.x} * next.y >= kEnoughBlocks) {
      return MultiplyWith<Weights, kTiling + 1>(stream, set);
    }
  }
  LaunchEarly(ProductKernel<B>, {BlocksFor<B>(set), B::kThreads, sizeof(typename B::Shared)},
              stream, set, static_cast<unsigned>(DivideUp(set.most_tokens, B::kTokens)));
}

}  // namespace

void Multiply(cudaStream_t stream, const ProductSet& set) {
  WithEncoding(set.shape.encoding,
               [&](auto weights) { MultiplyWith<decltype(weights)>(stream, set); });
}

}  // namespace deltafin::cuda
