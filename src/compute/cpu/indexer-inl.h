// The kernels of sparse attention's indexer. A vector's lanes hold consecutive positions.

#if defined(DELTAFIN_COMPUTE_CPU_INDEXER_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef DELTAFIN_COMPUTE_CPU_INDEXER_INL_H_
#undef DELTAFIN_COMPUTE_CPU_INDEXER_INL_H_
#else
#define DELTAFIN_COMPUTE_CPU_INDEXER_INL_H_
#endif

#include <algorithm>

#include "compute/cpu/functions-inl.h"
#include "compute/cpu/kernels.h"
#include "compute/cpu/weight_groups-inl.h"

HWY_BEFORE_NAMESPACE();
namespace deltafin::cpu::HWY_NAMESPACE {

// The positions that are scored together.
constexpr size_t kKeyStrip = 2 * kLanes;
static_assert(kKeyStrip <= kTransposedKeys);

// Where a strip's keys lie in the cache.
struct StripOfKeys {
  const std::byte* first = nullptr;
  size_t stride = 0;
  size_t key_bytes = 0;
};

inline StripOfKeys LocateKeys(const MlaShape& shape, std::span<const float* const> blocks,
                              size_t position) {
  const size_t value_bytes =
      shape.cache_type == CacheType::kBf16 ? sizeof(uint16_t) : sizeof(float);
  const size_t stride = shape.entry_dim() * value_bytes;
  return {reinterpret_cast<const std::byte*>(blocks[position / kCacheBlockPositions]) +
              position % kCacheBlockPositions * stride + shape.cache_dim() * value_bytes,
          stride, shape.indexer.head_dim * value_bytes};
}

// `to` is [head_dim, kKeyStrip], in F32.
inline void TransposeKeys(const StripOfKeys& keys, CacheType type, float* to) {
  for (size_t first = 0; first < kKeyStrip; first += kLanes) {
    for (size_t word = 0; word < keys.key_bytes / sizeof(float); word += kLanes) {
      Words square[kLanes];
      DELTAFIN_UNROLL
      for (size_t i = 0; i < kLanes; ++i) {
        square[i] = LoadWords(keys.first + (first + i) * keys.stride + word * sizeof(float));
      }
      Transpose(square);
      DELTAFIN_UNROLL
      for (size_t i = 0; i < kLanes; ++i) {
        if (type == CacheType::kF32) {
          Put(FromBits(square[i]), to + (word + i) * kKeyStrip + first);
        } else {
          Put(WidenHalf(square[i], 0), to + 2 * (word + i) * kKeyStrip + first);
          Put(WidenHalf(square[i], 1), to + (2 * (word + i) + 1) * kKeyStrip + first);
        }
      }
    }
  }
}

// Fetches the next strip's keys a line at a time, since the hardware's prefetcher does not follow
// short runs that lie far apart.
class KeyFetcher {
 public:
  explicit KeyFetcher(const StripOfKeys& keys)
      : keys_(keys),
        key_(reinterpret_cast<uintptr_t>(keys.first)),
        end_(key_ + kKeyStrip * keys.stride) {}

  HWY_INLINE void FetchLine() {
    if (key_ == end_) return;
    Prefetch<CacheLevel::kSecond>(key_ + offset_);
    offset_ += kCacheLineBytes;
    if (offset_ < keys_.key_bytes) return;
    offset_ = 0;
    key_ += keys_.stride;
  }

 private:
  StripOfKeys keys_;
  uintptr_t key_;
  uintptr_t end_;
  size_t offset_ = 0;
};

// Adds the terms of kHeads heads to a chain of each position.
template <size_t kHeads>
HWY_INLINE void ScoreHeads(const float* queries, const float* gates, size_t dim, const float* keys,
                           KeyFetcher& fetcher, Floats (&chain)[2]) {
  Floats dots[kHeads][2];
  DELTAFIN_UNROLL
  for (auto& dot : dots) dot[0] = dot[1] = Splat(0);
  for (const float* const end = queries + dim; queries != end;
       queries += 2, keys += 2 * kKeyStrip) {
    fetcher.FetchLine();
    DELTAFIN_UNROLL
    for (size_t i = 0; i < 2; ++i) {
      const Floats first = InRegister(Get(keys + i * kKeyStrip));
      const Floats second = InRegister(Get(keys + i * kKeyStrip + kLanes));
      DELTAFIN_UNROLL
      for (size_t head = 0; head < kHeads; ++head) {
        const Floats query = Splat(queries[head * dim + i]);
        Accumulate(query, first, dots[head][0]);
        Accumulate(query, second, dots[head][1]);
      }
    }
  }
  DELTAFIN_UNROLL
  for (size_t head = 0; head < kHeads; ++head) {
    DELTAFIN_UNROLL
    for (size_t half = 0; half < 2; ++half) {
      chain[half] = Fma(Splat(gates[head]), Larger(dots[head][half], Splat(0)), chain[half]);
    }
  }
}

inline void ScoreStrip(const IndexerShape& shape, const float* queries, const float* gates,
                       const float* keys, KeyFetcher& fetcher, float* scores) {
  constexpr size_t kTileHeads = kRegisters / 4;
  const size_t dim = shape.head_dim;
  Floats sums[2] = {Splat(-0.0f), Splat(-0.0f)};  // Adding to -0 keeps the first chain's sign.
  for (size_t head = 0; head < shape.heads;) {
    const size_t end = std::min(head + kIndexChainHeads, shape.heads);
    Floats chain[2] = {Splat(0), Splat(0)};
    for (; head + kTileHeads <= end; head += kTileHeads) {
      ScoreHeads<kTileHeads>(queries + head * dim, gates + head, dim, keys, fetcher, chain);
    }
    for (; head < end; ++head)
      ScoreHeads<1>(queries + head * dim, gates + head, dim, keys, fetcher, chain);
    sums[0] = Add(sums[0], chain[0]);
    sums[1] = Add(sums[1], chain[1]);
  }
  Put(sums[0], scores);
  Put(sums[1], scores + kLanes);
}

inline void ScorePositions(const MlaShape& shape, const IndexBatch& batch, float* scratch) {
  const Rows scores = batch.scores;
  for (size_t first = 0; first < scores.width; first += kKeyStrip) {
    TransposeKeys(LocateKeys(shape, batch.blocks, first), shape.cache_type, scratch);
    const size_t next = first + kKeyStrip;
    KeyFetcher fetcher(next < scores.width ? LocateKeys(shape, batch.blocks, next) : StripOfKeys());
    for (size_t row = 0; row < scores.count; ++row) {
      ScoreStrip(shape.indexer, batch.queries.row(row), batch.gates.row(row), scratch, fetcher,
                 scores.row(row) + first);
    }
  }
}

constexpr uint32_t kZeroRank = 0x80000000;
constexpr uint32_t kNanRank = 0xFFFFFFFF;

// The ranks of the kLanes scores from `first`. Lanes beyond the last score get 0, which no score
// has.
HWY_INLINE Words RanksAt(std::span<const float> scores, size_t first) {
  constexpr uint32_t kLeastNormal = 0x00800000;
  constexpr uint32_t kInfinity = 0x7F800000;
  const size_t count = scores.size() - first;
  float rest[kLanes];
  if (count < kLanes) std::fill(std::copy_n(&scores[first], count, rest), rest + kLanes, 0.0f);
  const Floats score = Get(count < kLanes ? rest : &scores[first]);
  const Words size = BitsOf(Magnitude(score));
  const Words zero = SplatBits(kZeroRank);
  Words rank = hn::IfThenElse(hn::Eq(size, BitsOf(score)), Add(zero, size), Sub(zero, size));
  rank = hn::IfThenElse(hn::Lt(size, SplatBits(kLeastNormal)), zero, rank);
  rank = hn::IfThenElse(hn::Gt(size, SplatBits(kInfinity)), SplatBits(kNanRank), rank);
  return count < kLanes ? hn::IfThenElseZero(hn::FirstN(kWords, count), rank) : rank;
}

inline void CountDigits(std::span<const float> scores, const RankRange& range, uint32_t* counts) {
  std::fill_n(counts, kRankDigits, 0);
  const Words known_mask = SplatBits(range.known_mask);
  const Words known_bits = SplatBits(range.known_bits);
  for (size_t first = 0; first < scores.size(); first += kLanes) {
    const Words ranks = RanksAt(scores, first);
    const auto in_range = hn::Eq(hn::And(ranks, known_mask), known_bits);
    if (hn::AllFalse(kWords, in_range)) continue;
    uint32_t digits[kLanes];
    const Words all = hn::And(hn::ShiftRightSame(ranks, range.shift), SplatBits(kRankDigits - 1));
    hn::StoreU(hn::AllTrue(kWords, in_range) ? all : hn::Compress(all, in_range), kWords, digits);
    for (const uint32_t digit : std::span(digits, hn::CountTrue(kWords, in_range))) ++counts[digit];
  }
}

inline void ListBest(std::span<const float> scores, uint32_t first_position, uint32_t least_rank,
                     size_t dropped_ties, uint32_t* chosen) {
  for (size_t first = 0; first < scores.size(); first += kLanes) {
    const Words all = RanksAt(scores, first);
    if (hn::AllTrue(kWords, hn::Lt(all, SplatBits(least_rank)))) continue;
    uint32_t ranks[kLanes];
    hn::StoreU(all, kWords, ranks);
    for (size_t lane = 0; lane < kLanes; ++lane) {
      if (ranks[lane] < least_rank) continue;
      if (ranks[lane] == least_rank && dropped_ties > 0) {
        --dropped_ties;
      } else {
        *chosen++ = ranks[lane] == kNanRank ? kNanPosition : first_position + first + lane;
      }
    }
  }
}

}  // namespace deltafin::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
