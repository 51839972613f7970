// The kernels of latent attention. All are weighted sums of rows, added in the order of the rows.

#if defined(DELTAFIN_COMPUTE_CPU_ATTENTION_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef DELTAFIN_COMPUTE_CPU_ATTENTION_INL_H_
#undef DELTAFIN_COMPUTE_CPU_ATTENTION_INL_H_
#else
#define DELTAFIN_COMPUTE_CPU_ATTENTION_INL_H_
#endif

#include <algorithm>

#include "base/sizes.h"
#include "compute/cpu/functions-inl.h"
#include "compute/cpu/kernels.h"
#include "compute/cpu/weight_groups-inl.h"

HWY_BEFORE_NAMESPACE();
namespace deltafin::cpu::HWY_NAMESPACE {

// Rows to be summed, which are read two vectors at a time.
struct FloatTerms {
  const float* data;
  size_t stride;

  HWY_INLINE Floats Read(size_t term, size_t column, size_t half) const {
    return Get(data + term * stride + column + half * kLanes);
  }
  HWY_INLINE static void Write(Floats first, Floats second, float* to) {
    Put(first, to);
    Put(second, to + kLanes);
  }
};

struct Bf16Terms {
  const std::byte* data;
  size_t stride;

  HWY_INLINE Floats Read(size_t term, size_t column, size_t half) const {
    return WidenHalf(LoadWords(data + (term * stride + column) * sizeof(uint16_t)), half);
  }
  HWY_INLINE static void Write(Floats evens, Floats odds, float* to) {
    hn::StoreInterleaved2(evens, odds, kFloats, to);
  }
};

// The weight of a term in an output row is data[row * row_stride + term * term_stride].
struct Factors {
  const float* data;
  size_t row_stride;
  size_t term_stride;
  size_t terms;
};

template <size_t kRows, typename Terms>
HWY_INLINE void CombineTile(const Factors& factors, const Terms& terms, size_t first_row,
                            size_t column, Rows out) {
  Floats sums[kRows][2];
  DELTAFIN_UNROLL
  for (auto& sum : sums) sum[0] = sum[1] = Splat(0);
  const float* tile_factors = factors.data + first_row * factors.row_stride;
  for (size_t term = 0; term < factors.terms; ++term) {
    const Floats first = terms.Read(term, column, 0);
    const Floats second = terms.Read(term, column, 1);
    DELTAFIN_UNROLL
    for (size_t row = 0; row < kRows; ++row) {
      const Floats factor =
          Splat(tile_factors[row * factors.row_stride + term * factors.term_stride]);
      sums[row][0] = Fma(factor, first, sums[row][0]);
      sums[row][1] = Fma(factor, second, sums[row][1]);
    }
  }
  DELTAFIN_UNROLL
  for (size_t row = 0; row < kRows; ++row) {
    Terms::Write(sums[row][0], sums[row][1], out.row(first_row + row) + column);
  }
}

template <typename Terms>
HWY_INLINE void Combine(const Factors& factors, const Terms& terms, Rows out) {
  constexpr size_t kRows = kRegisters / 4;
  for (size_t column = 0; column < out.width; column += 2 * kLanes) {
    size_t row = 0;
    for (; row + kRows <= out.count; row += kRows) {
      CombineTile<kRows>(factors, terms, row, column, out);
    }
    for (; row < out.count; ++row) CombineTile<1>(factors, terms, row, column, out);
  }
}

HWY_NOINLINE inline void CombineBf16(Rows x, const Bf16Terms& terms, Rows out) {
  Combine({x.data, x.stride, 1, x.width}, terms, out);
}

// Packed and int8 weights are first restored to the scratch, a group of every row at a time.
inline void CombineWeightRows(const WeightView& weights, size_t first_row, Rows x, float* scratch,
                              Rows out) {
  const size_t row_bytes = weights.shape.row_bytes();
  const std::byte* values = weights.values + first_row * row_bytes;
  if (weights.shape.encoding == Encoding::kBf16) return CombineBf16(x, {values, out.width}, out);

  for (size_t group = 0; group < out.width / kWidthStep; ++group) {
    const Rows strip = out.Columns(group * kWidthStep, kWidthStep);
    if (weights.shape.encoding == Encoding::kPacked) {
      auto* const bf16 = reinterpret_cast<std::byte*>(scratch);
      for (size_t row = 0; row < x.width; ++row) {
        PackedRowCursor cursor(weights, first_row + row);
        RestoreGroups(values + row * row_bytes + group * kPackedGroupBytes, group, 1, cursor,
                      bf16 + row * Bf16Group::kValueBytes);
      }
      CombineBf16(x, {bf16, kWidthStep}, strip);
      continue;
    }
    for (size_t row = 0; row < x.width; ++row) {
      Int8Group codes;
      codes.Load(values + row * row_bytes + group * kWidthStep, nullptr);
      const Floats scale = Splat(Int8Scale(weights, first_row + row));
      for (size_t part = 0; part < kParts; part += 2) {
        hn::StoreInterleaved2(Mul(codes.Part(part), scale), Mul(codes.Part(part + 1), scale),
                              kFloats, scratch + row * kWidthStep + part * kLanes);
      }
    }
    Combine({x.data, x.stride, 1, x.width}, FloatTerms{scratch, kWidthStep}, strip);
  }
}

inline void ScoreBlock(const MlaShape& shape, const AttentionBlock& block, Rows products) {
  const size_t dim = shape.cache_dim();
  const FloatTerms queries = {block.queries, kHeadGroup};
  if (shape.cache_type == CacheType::kF32) {
    const bool is_apart = block.keys.data != nullptr;
    return Combine(
        {is_apart ? block.keys.data : block.cache, is_apart ? block.keys.stride : dim, 1, dim},
        queries, products);
  }
  const Bf16Terms cache = {reinterpret_cast<const std::byte*>(block.cache), dim};
  float* const widened = products.data + kCacheBlockPositions * kHeadGroup;
  for (size_t first = 0; first < block.positions; first += kWidenedPositions) {
    const size_t count = std::min(kWidenedPositions, block.positions - first);
    for (size_t i = 0; i < count * dim; i += 2 * kLanes) {
      Bf16Terms::Write(cache.Read(first, i, 0), cache.Read(first, i, 1), widened + i);
    }
    Combine({widened, dim, 1, dim}, queries, products.Slice(first, count));
  }
}

inline void AttendBlock(const MlaShape& shape, const AttentionBlock& block, float* scores,
                        const PartialAttention& out) {
  const size_t cache_dim = shape.cache_dim();
  const Rows products = {scores, block.positions, RoundUp(block.heads, 2 * kLanes), kHeadGroup};
  ScoreBlock(shape, block, products);

  const Floats scale = InverseSqrt(Splat(static_cast<float>(shape.query_dim())));
  for (size_t head = 0; head < block.heads; head += kLanes) {
    // Max differs from Larger only where a score is NaN, and then all of the result is.
    Floats highest = Get(scores + head);
    for (size_t position = 1; position < block.positions; ++position) {
      highest = hn::Max(highest, Get(products.row(position) + head));
    }
    const Floats peak = Mul(highest, scale);
    Floats total = Splat(0);
    for (size_t position = 0; position < block.positions; ++position) {
      float* score = products.row(position) + head;
      const Floats weight = Exponentiate(Sub(Mul(Get(score), scale), peak));
      total = Add(total, weight);
      Put(weight, score);
    }
    Put(peak, out.peaks + head);
    Put(total, out.totals + head);
  }

  const Factors weights = {scores, 1, kHeadGroup, block.positions};
  const Rows latents = Rows::Dense(out.latents, block.heads, shape.latent_dim);
  if (shape.cache_type == CacheType::kF32) {
    const bool is_apart = block.values.data != nullptr;
    Combine(weights,
            is_apart ? FloatTerms{block.values.data, block.values.stride}
                     : FloatTerms{block.cache, cache_dim},
            latents);
  } else {
    Combine(weights, Bf16Terms{reinterpret_cast<const std::byte*>(block.cache), cache_dim},
            latents);
  }
}

inline void MergeAttention(const PartialAttention& next, size_t heads, size_t dim,
                           const PartialAttention& merged) {
  float kept[kHeadGroup];
  float added[kHeadGroup];
  for (size_t head = 0; head < heads; head += kLanes) {
    const Floats highest = Larger(Get(merged.peaks + head), Get(next.peaks + head));
    Put(Exponentiate(Sub(Get(merged.peaks + head), highest)), kept + head);
    Put(Exponentiate(Sub(Get(next.peaks + head), highest)), added + head);
    Put(highest, merged.peaks + head);
    const Floats total = Mul(Get(kept + head), Get(merged.totals + head));
    Put(Fma(Get(added + head), Get(next.totals + head), total), merged.totals + head);
  }
  for (size_t head = 0; head < heads; ++head) {
    for (size_t i = head * dim; i < (head + 1) * dim; i += kLanes) {
      const Floats latent = Mul(Splat(kept[head]), Get(merged.latents + i));
      Put(Fma(Splat(added[head]), Get(next.latents + i), latent), merged.latents + i);
    }
  }
}

inline void FinishAttention(size_t heads, size_t dim, const PartialAttention& merged) {
  for (size_t head = 0; head < heads; ++head) {
    const Floats factor = Reciprocal(Splat(merged.totals[head]));
    for (size_t i = head * dim; i < (head + 1) * dim; i += kLanes) {
      Put(Mul(factor, Get(merged.latents + i)), merged.latents + i);
    }
  }
}

}  // namespace deltafin::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
