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

// Rows at equal distances. The templates below take either these or a list of the rows' addresses.
template <typename Value>
struct EvenRows {
  const Value* data;
  size_t stride;

  HWY_INLINE const Value* operator[](size_t row) const { return data + row * stride; }
};
using ListedRows = const float* const*;

// Rows to be summed, which are read two vectors at a time.
template <typename Source>
struct FloatTerms {
  Source rows;

  HWY_INLINE Floats Read(size_t term, size_t column, size_t half) const {
    return Get(rows[term] + column + half * kLanes);
  }
  HWY_INLINE static void Write(Floats first, Floats second, float* to) {
    Put(first, to);
    Put(second, to + kLanes);
  }
};

template <typename Source>
struct Bf16Terms {
  Source rows;

  HWY_INLINE Floats Read(size_t term, size_t column, size_t half) const {
    const auto* row = reinterpret_cast<const std::byte*>(rows[term]);
    return WidenHalf(LoadWords(row + column * sizeof(uint16_t)), half);
  }
  HWY_INLINE static void Write(Floats evens, Floats odds, float* to) {
    hn::StoreInterleaved2(evens, odds, kFloats, to);
  }
};

// The weight of a term in an output row is rows[row][term * term_stride].
template <typename Source>
struct Factors {
  Source rows;
  size_t term_stride;
  size_t terms;
};

using EvenFactors = Factors<EvenRows<float>>;
using EvenTerms = FloatTerms<EvenRows<float>>;

template <size_t kRows, typename Source, typename Terms>
HWY_INLINE void CombineTile(const Factors<Source>& factors, const Terms& terms, size_t first_row,
                            size_t column, Rows out) {
  Floats sums[kRows][2];
  DELTAFIN_UNROLL
  for (auto& sum : sums) sum[0] = sum[1] = Splat(0);
#pragma GCC unroll 2
  for (size_t term = 0; term < factors.terms; ++term) {
    const Floats first = terms.Read(term, column, 0);
    const Floats second = terms.Read(term, column, 1);
    DELTAFIN_UNROLL
    for (size_t row = 0; row < kRows; ++row) {
      const Floats factor = Splat(factors.rows[first_row + row][term * factors.term_stride]);
      sums[row][0] = Fma(factor, first, sums[row][0]);
      sums[row][1] = Fma(factor, second, sums[row][1]);
    }
  }
  DELTAFIN_UNROLL
  for (size_t row = 0; row < kRows; ++row) {
    Terms::Write(sums[row][0], sums[row][1], out.row(first_row + row) + column);
  }
}

template <typename Source, typename Terms>
HWY_INLINE void Combine(const Factors<Source>& factors, const Terms& terms, Rows out) {
  constexpr size_t kRows = kRegisters / 4;
  for (size_t column = 0; column < out.width; column += 2 * kLanes) {
    size_t row = 0;
    for (; row + kRows <= out.count; row += kRows) {
      CombineTile<kRows>(factors, terms, row, column, out);
    }
    for (; row < out.count; ++row) CombineTile<1>(factors, terms, row, column, out);
  }
}

HWY_NOINLINE inline void CombineBf16(Rows x, EvenRows<std::byte> weights, Rows out) {
  Combine(EvenFactors{{x.data, x.stride}, 1, x.width}, Bf16Terms<EvenRows<std::byte>>{weights},
          out);
}

// Packed and int8 weights are first restored to the scratch, a group of every row at a time.
inline void CombineWeightRows(const WeightView& weights, size_t first_row, Rows x, float* scratch,
                              Rows out) {
  const size_t row_bytes = weights.shape.row_bytes();
  const std::byte* values = weights.values + first_row * row_bytes;
  if (weights.shape.encoding == Encoding::kBf16) return CombineBf16(x, {values, row_bytes}, out);

  for (size_t group = 0; group < out.width / kWidthStep; ++group) {
    const Rows strip = out.Columns(group * kWidthStep, kWidthStep);
    if (weights.shape.encoding == Encoding::kPacked) {
      auto* const bf16 = reinterpret_cast<std::byte*>(scratch);
      for (size_t row = 0; row < x.width; ++row) {
        PackedRowCursor cursor(weights, first_row + row);
        RestoreGroups(values + row * row_bytes + group * kPackedGroupBytes, group, 1, cursor,
                      bf16 + row * Bf16Group::kValueBytes);
      }
      CombineBf16(x, {bf16, Bf16Group::kValueBytes}, strip);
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
    Combine(EvenFactors{{x.data, x.stride}, 1, x.width}, EvenTerms{{scratch, kWidthStep}}, strip);
  }
}

inline void ScoreBlock(const MlaShape& shape, const AttentionBlock& block, Rows products) {
  const size_t dim = shape.cache_dim();
  const EvenTerms queries = {{block.queries, kHeadGroup}};
  if (shape.cache_type == CacheType::kF32) {
    return Combine(Factors<ListedRows>{block.keys, 1, dim}, queries, products);
  }
  const Bf16Terms<ListedRows> keys = {block.keys};
  const Rows widened =
      Rows::Dense(products.data + kCacheBlockPositions * kHeadGroup, kWidenedPositions, dim);
  for (size_t first = 0; first < block.positions; first += widened.count) {
    const size_t count = std::min(widened.count, block.positions - first);
    for (size_t key = first; key < first + count; ++key) {
      const auto later =
          reinterpret_cast<uintptr_t>(block.keys[std::min(key + count, block.positions - 1)]);
      for (size_t i = 0; i < dim; i += 2 * kLanes) {
        Prefetch<CacheLevel::kSecond>(later + i * sizeof(uint16_t));
        Bf16Terms<ListedRows>::Write(keys.Read(key, i, 0), keys.Read(key, i, 1),
                                     widened.row(key - first) + i);
      }
    }
    Combine(EvenFactors{{widened.data, dim}, 1, dim}, queries, products.Slice(first, count));
  }
}

inline void AttendBlock(const MlaShape& shape, const AttentionBlock& block, float* scores,
                        const PartialAttention& out) {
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

  const EvenFactors weights = {{scores, 1}, kHeadGroup, block.positions};
  const Rows latents = Rows::Dense(out.latents, block.heads, shape.latent_dim);
  if (shape.cache_type == CacheType::kF32) {
    Combine(weights, FloatTerms<ListedRows>{block.values}, latents);
  } else {
    Combine(weights, Bf16Terms<ListedRows>{block.values}, latents);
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
