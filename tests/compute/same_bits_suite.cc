// Every operation against the reference, byte for byte. The suite also runs on emulated GPUs, so
// its sizes are the least that reach each path.

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>
#include <functional>
#include <limits>

#include "compute/arithmetic/reference.h"
#include "compute/rig.h"
#include "support/plain_experts.h"
#include "tensor/bf16.h"

namespace deltafin {
namespace {

constexpr size_t kRowCounts[] = {1, 2, 3, 8, 9, 13, 33, 70, 130};
constexpr Encoding kSpineEncodings[] = {Encoding::kBf16, Encoding::kPacked, Encoding::kInt8};
constexpr Encoding kAllEncodings[] = {Encoding::kBf16, Encoding::kMxfp4, Encoding::kPacked,
                                      Encoding::kInt8};
constexpr Activation kBothActivations[] = {{Activation::Kind::kSilu},
                                           {Activation::Kind::kSitu, 4, 25}};
constexpr float kInfinity = std::numeric_limits<float>::infinity();

// Random data with the values on which arithmetics differ. The definition leaves open a product
// that rounds up to the least normal. None does here, so keep the draws in an order that C++ fixes.
class AwkwardData : public RandomData {
 public:
  size_t Below(size_t count) { return std::min<size_t>(Uniform(0, count), count - 1); }

  // Ordinary values, with a few subnormals and zeros of both signs.
  HostRows Mild(size_t count, size_t width, float limit = 2) {
    constexpr float kVanishing[] = {0.0f, -0.0f, 1e-39f, -1e-45f};
    HostRows rows = Rows(count, width, -limit, limit);
    for (size_t i = Below(16); i < rows.values.size(); i += 1 + Below(32)) {
      rows.values[i] = kVanishing[Below(std::size(kVanishing))];
    }
    return rows;
  }

  // Each value has its own power of two, from 2^lowest to 2^highest.
  HostRows Spread(size_t count, size_t width, int lowest, int highest) {
    HostRows rows = Mild(count, width);
    for (float& value : rows.values) {
      value = std::ldexp(value, lowest + static_cast<int>(Below(highest - lowest + 1)));
    }
    return rows;
  }

  // Rows of each kind in turn, which carries on from call to call. A row has one kind, because an
  // ordinary term in a sum would hide a tiny one, and an infinite term all others.
  HostRows Wild(size_t count, size_t width) {
    constexpr float kHuge[] = {kInfinity, -kInfinity, kNan, 3e38f, -1e30f};
    HostRows rows = Mild(count, width);
    for (size_t row = 0; row < count; ++row) {
      const std::span<float> values(&rows(row, 0), width);
      const size_t kind = next_kind_++ % 11;
      for (float& value : values) {
        if (kind == 1) value *= 0x1p-120f;  // Products and sums are around the least normal.
        if (kind == 3) value *= 0x1p-63f;   // Squares are.
        if (kind == 5) value *= 0x1p-127f;  // The values themselves are subnormal.
        if (kind == 7) value *= 60;
      }
      if (kind == 9) values[Below(width)] = kHuge[next_kind_ / 11 % std::size(kHuge)];
    }
    return rows;
  }

  // Every third row of the matrix has subnormal weights, or in int8 a scale that makes results so.
  HostMatrix Weights(const MatrixShape& shape) {
    const bool is_packed = shape.encoding == Encoding::kPacked;
    HostMatrix matrix = is_packed ? WithEscapes(shape.rows, shape.cols) : Matrix(shape);
    for (size_t row = 2; row < shape.rows; row += 3) {
      if (shape.encoding == Encoding::kInt8) {
        const float scale = std::ldexp(Uniform(-1, 1), -120 - static_cast<int>(row % 8));
        std::memcpy(&matrix.scales[row * sizeof scale], &scale, sizeof scale);
        continue;
      }
      for (size_t i = row * shape.cols; i < (row + 1) * shape.cols; ++i) {
        if (shape.encoding == Encoding::kMxfp4) {
          matrix.scales[i / kMxfp4Group] = static_cast<std::byte>(Below(4));
        } else {
          matrix.SetBits(i, FloatToBf16(Uniform(-1, 1) * 0x1p-123f));
        }
      }
    }
    return is_packed ? matrix.Packed() : matrix;
  }

 private:
  size_t next_kind_ = 0;
};

class SameBitsSuite : public BackendTest {
 protected:
  // `run` is called for both back ends, with the same data.
  void ExpectSame(const std::function<HostRows(Rig&)>& run) {
    EXPECT_TRUE(SameBitsOrNans(run(rig), run(reference)));
  }

  // Runs an operation that changes a copy of `values`.
  void ExpectSameInPlace(const HostRows& values, const std::function<void(Rig&, Rows)>& run,
                         Rig::Layout layout = Rig::Layout::kAligned) {
    ExpectSame([&](Rig& on) {
      const Rows x = on.Put(values, layout);
      run(on, x);
      return on.Get(x);
    });
  }

  // Runs an operation that writes `count` rows of `width`.
  void ExpectSameOutput(size_t count, size_t width, const std::function<void(Rig&, Rows)>& run,
                        Rig::Layout layout = Rig::Layout::kAligned) {
    ExpectSame([&](Rig& on) {
      const Rows out = on.Poisoned(count, width, layout);
      run(on, out);
      return on.Get(out);
    });
  }

  void ExpectSameProduct(const HostMatrix& weights, const HostRows& x) {
    SCOPED_TRACE(testing::Message()
                 << x.count << " rows by " << weights.shape.rows << " x " << weights.shape.cols
                 << " in encoding " << static_cast<int>(weights.shape.encoding));
    ExpectSameOutput(
        x.count, weights.shape.rows,
        [&](Rig& on, Rows out) { on->MatMul(on.Put(weights), on.Put(x), out); },
        Rig::Layout::kUnaligned);
  }

  void ExpectSameProduct(const MatrixShape& shape, size_t count) {
    const HostMatrix weights = data.Weights(shape);
    ExpectSameProduct(weights, data.Wild(count, shape.cols));
  }

  static constexpr size_t kWidestRow = 12288;
  AwkwardData data;
  Rig rig{GetParam(), kWidestRow};
  Rig reference{{"reference", MakeReferenceBackend}, kWidestRow};
};

TEST_P(SameBitsSuite, Copies) {
  HostRows values = data.Wild(13, 37);
  values(0, 0) = std::bit_cast<float>(0xFFA00001);  // Arithmetic would make this NaN quiet.
  const Rows out = rig.Poisoned(13, 37, Rig::Layout::kUnaligned);
  rig->Copy(rig.Put(values, Rig::Layout::kUnaligned), out);
  EXPECT_TRUE(SameBytes(rig.Get(out), values));
  rig->Zero(out);
  EXPECT_TRUE(SameBytes(rig.Get(out), HostRows(13, 37)));
}

TEST_P(SameBitsSuite, RoundingToBf16) {
  HostRows values = data.Wild(70, 96);
  std::ranges::copy(std::array{0x1.01p0f, 0x1.03p0f, 0x1.ffp127f, -kNan}, values.values.begin());
  const auto round = [&](Rig& on) {
    const Rows out = on.Poisoned(70, 48);
    on->RoundToBf16(on.Put(values), out);
    return on.Get(out);
  };
  EXPECT_TRUE(SameBytes(round(rig), round(reference)));
}

TEST_P(SameBitsSuite, Maps) {
  using enum MapOp::Kind;
  const std::pair<HostRows, HostRows> cases[] = {
      {data.Wild(66, 96), data.Wild(66, 96)},
      {data.Mild(13, 160, 100), data.Mild(13, 160, 100)},
      {data.Spread(9, 288, -12, 4), data.Spread(9, 288, -12, 4)},
      {data.Spread(9, 288, -135, 127), data.Spread(9, 288, -135, 127)}};
  for (const MapOp& op : {MapOp{kAdd},
                          {kSigmoid},
                          {kGate},
                          {kActivate, kBothActivations[0]},
                          {kActivate, kBothActivations[1]},
                          {kGelu, {}, Gelu::kExact},
                          {kGelu, {}, Gelu::kTanh}}) {
    SCOPED_TRACE(static_cast<int>(op.kind));
    const bool takes_input = op.kind != kSigmoid && op.kind != kGelu;
    for (const auto& values : cases) {
      ExpectSameInPlace(values.first, [&](Rig& on, Rows x) {
        on->Map(op, takes_input ? on.Put(values.second) : x, x);
      });
    }
  }
  ExpectSameInPlace(
      data.Wild(33, 37), [](Rig& on, Rows x) { on->ApplySigmoid(x); }, Rig::Layout::kUnaligned);
}

TEST_P(SameBitsSuite, Norms) {
  for (const auto& [count, width] : {std::pair(130, 32), {70, 160}, {13, 1056}, {2, 7168}}) {
    const HostRows weight = data.Mild(1, width);
    for (const float eps : {1e-5f, 1e-37f}) {
      ExpectSameInPlace(data.Wild(count, width),
                        [&](Rig& on, Rows x) { on->RmsNorm(x, on.PutDense(weight), eps, x); });
    }
  }
}

TEST_P(SameBitsSuite, LayerNorms) {
  for (const auto& [count, width] : {std::pair(130, 32), {70, 128}, {13, 1056}}) {
    const HostRows weight = data.Mild(1, width);
    const HostRows bias = data.Mild(1, width);
    for (const float eps : {1e-5f, 1e-37f}) {
      ExpectSameInPlace(data.Wild(count, width), [&](Rig& on, Rows x) {
        on->LayerNorm(x, on.PutDense(weight), on.PutDense(bias), eps, x);
      });
    }
  }
}

TEST_P(SameBitsSuite, Rotations) {
  for (const size_t turned : {32, 96}) {
    const HostRows cos_sin = data.Mild(70, turned, 1);
    ExpectSameInPlace(data.Wild(70, 3 * 96),
                      [&](Rig& on, Rows x) { on->ApplyRope(on.Put(cos_sin), 96, x); });
  }
}

TEST_P(SameBitsSuite, MixesOfResiduals) {
  for (const auto& [count, width] : {std::pair<size_t, size_t>(1, 32), {2, 1056}, {9, 160}}) {
    const HostRows probe = data.Mild(1, width, count == 9 ? 8 : 0.1f);
    std::vector<HostRows> candidates;
    while (candidates.size() < count) candidates.push_back(data.Wild(33, width));
    ExpectSameOutput(33, width, [&](Rig& on, Rows out) {
      std::vector<Rows> placed(candidates.size());
      for (size_t i = 0; i < placed.size(); ++i) placed[i] = on.Put(candidates[i]);
      on->MixResiduals(placed, on.PutDense(probe), 1e-5f, out);
    });
  }
}

TEST_P(SameBitsSuite, ProductsOfAnyNumberOfRows) {
  for (const Encoding encoding : kAllEncodings) {
    for (const size_t count : kRowCounts) {
      ExpectSameProduct({encoding, 53, 96}, count);
    }
    ExpectSameProduct({encoding, 1, 32}, 27);
  }
}

TEST_P(SameBitsSuite, LargeProducts) {
  for (const Encoding encoding : kAllEncodings) {
    for (const size_t count : kRowCounts) {
      const size_t rows = count <= 33 ? 67 : 19;
      ExpectSameProduct({encoding, rows, 2144}, count);
    }
    ExpectSameProduct({encoding, 7, 7168}, 1);
    ExpectSameProduct({encoding, 301, 1056}, 27);
  }
}

TEST_P(SameBitsSuite, ProductsUnderEveryScaleByte) {
  HostMatrix weights = data.Matrix({Encoding::kMxfp4, 256, 64});
  for (size_t i = 0; i < weights.scales.size(); ++i) {
    weights.scales[i] = static_cast<std::byte>(i / 2);
  }
  for (const size_t count : {1, 8, 33}) {
    for (const float limit : {0x1p-20f, 1.0f, 0x1p20f}) {
      ExpectSameProduct(weights, data.Mild(count, 64, limit));
    }
  }
}

TEST_P(SameBitsSuite, ProductsWithFewEscapesAndWithMost) {
  constexpr size_t kRows = 29;
  constexpr size_t kCols = 1120;
  for (const size_t weights_per_escape : {4000, 2}) {
    HostMatrix bf16 = data.Matrix({Encoding::kBf16, kRows, kCols});
    for (size_t i = 0; i < kRows * kCols; ++i) {
      const bool escapes = data.Below(weights_per_escape) == 0;
      const float sign = data.Below(2) == 0 ? 1 : -1;
      bf16.SetBits(i, FloatToBf16(sign * data.Uniform(1, 2) * (escapes ? 0x1p20f : 1)));
    }
    bf16.SetBits(kCols - 1, FloatToBf16(-kInfinity));
    const HostMatrix packed = bf16.Packed();
    ASSERT_GT(packed.shape.escapes, kRows * kCols / weights_per_escape / 2);
    for (const size_t count : {1, 2, 9, 33}) ExpectSameProduct(packed, data.Mild(count, kCols));
  }
}

// Every product is flushed to -0, so the sign of a sum shows whether any step added a +0.
TEST_P(SameBitsSuite, ProductsThatVanish) {
  HostMatrix weights = data.Matrix({Encoding::kBf16, 5, 96});
  for (size_t i = 0; i < 5 * 96; ++i) weights.SetBits(i, FloatToBf16(-0x1p-100f));
  for (const size_t count : {1, 8, 33}) {
    for (const float value : {0x1p-100f, 0.0f}) {
      ExpectSameProduct(weights, HostRows(count, 96, value));
    }
  }
}

TEST_P(SameBitsSuite, Experts) {
  constexpr size_t kWidth = 160;
  constexpr size_t kHidden = 96;
  constexpr size_t kTopK = 3;
  for (const Encoding encoding : {Encoding::kMxfp4, Encoding::kBf16}) {
    for (const size_t count : {1, 9, 50}) {
      // The experts' shares of the choices fall by halves, so that each has another number of rows.
      std::vector<std::vector<uint32_t>> choices(6);
      for (uint32_t choice = 0; choice < count * kTopK; ++choice) {
        choices[std::min(std::countr_one(choice), 5)].push_back(choice);
      }
      std::erase_if(choices, [](const auto& some) { return some.empty(); });
      std::vector<HostMatrix> matrices;
      matrices.reserve(3 * choices.size());
      for (size_t i = 0; i < 3 * choices.size(); ++i) {
        matrices.push_back(data.Weights(i % 3 == 2 ? MatrixShape{encoding, kWidth, kHidden}
                                                   : MatrixShape{encoding, kHidden, kWidth}));
      }
      const HostRows x = data.Wild(count, kWidth);
      const Activation& activation = kBothActivations[encoding == Encoding::kMxfp4 ? 1 : 0];
      ExpectSameOutput(count * kTopK, kWidth, [&](Rig& on, Rows out) {
        std::vector<ExpertJob> jobs(choices.size());
        for (size_t i = 0; i < jobs.size(); ++i) {
          jobs[i] = {on.Put(matrices[3 * i]), on.Put(matrices[3 * i + 1]),
                     on.Put(matrices[3 * i + 2]), choices[i]};
        }
        on->RunExperts(activation, jobs, kTopK, on.Put(x), out);
      });
    }
  }
}

TEST_P(SameBitsSuite, CodedExperts) {
  constexpr size_t kWidth = 160;
  constexpr size_t kHidden = 96;
  constexpr size_t kGroups = 3 * kWidth * kHidden / kMxfp4Group;
  RandomStream stream(1, 0);
  const Bytes coded = EncodeAtAnySize(DrawExpert(stream, kGroups, 5)).coded;
  constexpr uint32_t kChoices[] = {0, 1, 2, 3, 4};
  const HostRows x = data.Wild(std::size(kChoices), kWidth);
  ExpectSameOutput(x.count, kWidth, [&](Rig& on, Rows out) {
    const WeightView gate = {.shape = {Encoding::kMxfp4, kHidden, kWidth}, .pool = &on->pool()};
    const WeightView down = {.shape = {Encoding::kMxfp4, kWidth, kHidden}, .pool = &on->pool()};
    const ExpertJob job = {gate, gate, down, kChoices, on.PutCoded(coded, kGroups)};
    on->RunExperts(kBothActivations[1], {&job, 1}, 1, on.Put(x), out);
  });
}

TEST_P(SameBitsSuite, SumsOfExperts) {
  for (const size_t top_k : {1, 2, 16}) {
    const HostRows outputs = data.Wild(33 * top_k, 96);
    const HostRows weights = data.Mild(33, top_k, 1);
    ExpectSameOutput(
        33, 96, [&](Rig& on, Rows out) { on->SumExperts(on.Put(outputs), weights.values, out); });
  }
}

TEST_P(SameBitsSuite, Kda) {
  for (size_t dim = 32; dim <= 288; dim += 32) {
    SCOPED_TRACE(dim);
    const size_t count = kRowCounts[(288 - dim) / 32];
    const KdaShape shape = {2, dim, 4 - dim / 32 % 4,
                            dim / 32 % 3 == 0 ? std::nullopt : std::optional(-5.0f), 1e-5f};
    const size_t width = shape.width();
    const HostRows conv = data.Mild(3 * shape.conv_taps, width, 1);
    const HostRows rate = data.Rows(1, shape.heads, 0.5f, 2);
    const HostRows bias = data.Rows(1, width, -4, 0);
    const HostRows norm = data.Mild(1, dim);
    const HostRows q = data.Mild(count, width);
    const HostRows k = data.Mild(count, width);
    const HostRows decay = data.Spread(count, width, -2, 6);
    const HostRows beta = data.Spread(count, shape.heads, -2, 3);
    // Every other value channel stays around the least normal, in the values and in the state.
    HostRows v = data.Mild(count, width);
    HostRows start = data.Mild(1, shape.state_values(), 0.5f);
    for (HostRows* rows : {&v, &start}) {
      for (size_t i = 0; i < rows->values.size(); i += 2) rows->values[i] *= 0x1p-120f;
    }
    if (count > 8) v(count - 2, 1) = kInfinity;

    const auto run = [&](Rig& on) {
      const Rows state = on.Put(start);
      const Rows out = on.Poisoned(count, width);
      on->RunKda(
          shape, {on.PutDense(conv), on.PutDense(rate), on.PutDense(bias), on.PutDense(norm)},
          {on.Put(q), on.Put(k), on.Put(v), on.Put(decay), on.Put(beta, Rig::Layout::kUnaligned)},
          state.data, out);
      return std::pair(on.Get(out), on.Get(state));
    };
    const auto [out, state] = run(rig);
    const auto [expected_out, expected_state] = run(reference);
    EXPECT_TRUE(SameBitsOrNans(out, expected_out));
    EXPECT_TRUE(SameBitsOrNans(state, expected_state));
  }
}

TEST_P(SameBitsSuite, AbsorbedQueriesAndExpandedValues) {
  constexpr MlaShape kShape = {3, 96, 64, 32, 32};
  for (const Encoding encoding : kSpineEncodings) {
    const HostMatrix expansion = data.Weights(
        {encoding, kShape.heads * (kShape.key_dim + kShape.value_dim), kShape.latent_dim});
    for (const size_t count : {1, 2, 9, 33}) {
      SCOPED_TRACE(testing::Message() << count << " rows, encoding " << static_cast<int>(encoding));
      const HostRows queries = data.Wild(count, kShape.heads * kShape.query_dim());
      ExpectSameOutput(count, kShape.heads * kShape.cache_dim(), [&](Rig& on, Rows out) {
        on->AbsorbQueries(kShape, on.Put(expansion), on.Put(queries), out);
      });
      const HostRows latents = data.Wild(count, kShape.heads * kShape.latent_dim);
      ExpectSameOutput(count, kShape.heads * kShape.value_dim, [&](Rig& on, Rows out) {
        on->ExpandValues(kShape, on.Put(expansion), on.Put(latents), out);
      });
    }
  }
}

TEST_P(SameBitsSuite, LatentAttention) {
  struct Case {
    MlaShape shape;
    size_t count, positions;
  };
  for (Case test : {Case{{3, 96, 64, 32, 32}, 1, 1},
                    {{3, 96, 64, 32, 32}, 13, 262},
                    {{1, 32, 32, 32, 32}, 70, 70},
                    {{37, 32, 32, 32, 96}, 1, 800},
                    {{2, 512, 128, 64, 128}, 2, 513},
                    {{3, 64, 32, 32, 32, {}, {5, 96, 300}}, 3, 258}}) {
    MlaShape& shape = test.shape;
    for (const CacheType type : {CacheType::kF32, CacheType::kBf16}) {
      SCOPED_TRACE(testing::Message() << test.positions << " positions in " << NameOf(type));
      shape.cache_type = type;
      const HostRows queries = data.Wild(test.count, shape.heads * shape.cache_dim());
      HostRows cache = data.Mild(test.positions, shape.entry_dim());
      for (size_t i = 0; i < cache.values.size(); i += 8) cache.values[i] *= 0x1p-122f;
      ExpectSameOutput(test.count, shape.heads * shape.latent_dim, [&](Rig& on, Rows out) {
        on->Attend(shape, on.Put(queries), test.positions - test.count, on.PutCache(cache, type),
                   out);
      });
    }
  }
}

TEST_P(SameBitsSuite, IndexScores) {
  struct Case {
    IndexerShape indexer;
    size_t count, positions;
  };
  for (const Case& test : {Case{{1, 32, 1}, 1, 1},
                           {{3, 32, 1}, 70, 70},
                           {{13, 32, 48}, 13, 262},
                           {{24, 32, 48}, 2, 300},
                           {{37, 96, 100}, 3, 40},
                           {{32, 128, 2048}, 1, 257}}) {
    for (const CacheType type : {CacheType::kF32, CacheType::kBf16}) {
      const IndexerShape& indexer = test.indexer;
      SCOPED_TRACE(testing::Message() << indexer.heads << " heads in " << NameOf(type));
      const MlaShape shape = {1, 32, 32, 32, 32, type, indexer};
      const size_t width = indexer.heads * indexer.head_dim;
      const HostRows queries =
          test.count > 3 ? data.Wild(test.count, width) : data.Mild(test.count, width);
      const HostRows gates = data.Mild(test.count, indexer.heads);
      const HostRows cache = data.Wild(test.positions, shape.entry_dim());
      ExpectSame([&](Rig& on) { return on.Score(shape, queries, gates, cache); });
    }
  }
}

// Every term is flushed to -0, so the sign of a score shows whether any step added a +0.
TEST_P(SameBitsSuite, IndexScoresThatVanish) {
  for (const size_t heads : {3, 8, 13, 32}) {
    const MlaShape shape = {1, 32, 32, 32, 32, CacheType::kF32, {heads, 32, 1}};
    for (const size_t count : {1, 9}) {
      for (const float query : {0x1p-100f, -1.0f}) {
        ExpectSame([&](Rig& on) {
          return on.Score(shape, HostRows(count, heads * 32, query),
                          HostRows(count, heads, -0x1p-100f), HostRows(9, shape.entry_dim(), 1));
        });
      }
    }
  }
}

TEST_P(SameBitsSuite, ChoicesOfPositions) {
  for (const auto& [top_k, positions] : {std::pair(1, 70), {48, 102}, {100, 300}, {300, 530}}) {
    const HostRows scores = data.Wild(55, positions);
    EXPECT_EQ(rig.Choose(scores, top_k).values, reference.Choose(scores, top_k).values) << top_k;
  }
}

TEST_P(SameBitsSuite, AttentionToChosen) {
  struct Case {
    MlaShape shape;
    size_t count, positions;
  };
  for (Case test : {Case{{3, 96, 64, 32, 32, {}, {1, 32, 1}}, 13, 262},
                    {{1, 32, 32, 32, 32, {}, {1, 96, 48}}, 70, 530},
                    {{37, 32, 32, 32, 96, {}, {1, 32, 300}}, 1, 800},
                    {{2, 512, 128, 64, 128, {}, {1, 128, 100}}, 2, 300},
                    {{1, 32, 32, 32, 32, {}, {1, 32, 2048}}, 2, 2400}}) {
    MlaShape& shape = test.shape;
    for (const CacheType type : {CacheType::kF32, CacheType::kBf16}) {
      SCOPED_TRACE(testing::Message() << "top " << shape.indexer.top_k << " in " << NameOf(type));
      shape.cache_type = type;
      const size_t width = shape.heads * shape.cache_dim();
      const HostRows queries =
          test.count > 2 ? data.Wild(test.count, width) : data.Mild(test.count, width);
      HostRows cache = data.Mild(test.positions, shape.entry_dim());
      for (size_t i = 0; i < cache.values.size(); i += 8) cache.values[i] *= 0x1p-122f;
      Positions chosen = data.Choices(test.count, shape.indexer.top_k, test.positions);
      if (test.count > 2) chosen(2, chosen.width / 2) = kNanPosition;
      ExpectSameOutput(test.count, shape.heads * shape.latent_dim, [&](Rig& on, Rows out) {
        on->AttendToChosen(shape, on.Put(queries), on.PutPositions(chosen),
                           on.PutCache(cache, type), out);
      });
    }
  }
}

TEST_P(SameBitsSuite, AttentionToAll) {
  struct Case {
    size_t head_dim, count, keys;
  };
  for (const Case& test : {Case{32, 70, 3}, {64, 1, 256}, {96, 33, 70}, {128, 9, 531}}) {
    SCOPED_TRACE(test.head_dim);
    const size_t width = 2 * test.head_dim;
    const HostRows queries = data.Wild(test.count, width);
    const HostRows keys = data.Mild(test.keys, width);
    HostRows values = data.Mild(test.keys, width);
    for (size_t i = 0; i < values.values.size(); i += 8) values.values[i] *= 0x1p-122f;
    values(1, 1) = kInfinity;
    ExpectSameOutput(test.count, width, [&](Rig& on, Rows out) {
      on->AttendToAll(test.head_dim, on.Put(queries), on.Put(keys), on.Put(values), out);
    });
  }
}

RUN_ON_EVERY_BACKEND(SameBitsSuite);

}  // namespace
}  // namespace deltafin
