#include <algorithm>

#include "compute/rig.h"
#include "compute/twins.h"
#include "tensor/bf16.h"

namespace deltafin {
namespace {

constexpr MlaShape kK3 = {96, 512, 128, 64, 128};
constexpr MlaShape kSmall = {3, 96, 64, 32, 32};
constexpr MlaShape kManyHeads = {37, 32, 32, 32, 96};
constexpr MlaShape kOneHead = {1, 256, 160, 96, 160};

size_t WidestRow(const MlaShape& shape) {
  return shape.heads * std::max(shape.cache_dim(), shape.query_dim());
}

MatrixShape ExpansionShape(const MlaShape& shape, Encoding encoding = Encoding::kBf16) {
  return {encoding, shape.heads * (shape.key_dim + shape.value_dim), shape.latent_dim};
}

HostRows Absorb(Rig& rig, const MlaShape& shape, const WeightView& view, const HostRows& queries) {
  const Rows out = rig.Poisoned(queries.count, shape.heads * shape.cache_dim());
  rig->AbsorbQueries(shape, view, rig.Put(queries), out);
  return rig.Get(out);
}

HostRows Expand(Rig& rig, const MlaShape& shape, const WeightView& view, const HostRows& latents) {
  const Rows out = rig.Poisoned(latents.count, shape.heads * shape.value_dim);
  rig->ExpandValues(shape, view, rig.Put(latents), out);
  return rig.Get(out);
}

class AttentionSuite : public BackendTest {
 protected:
  HostRows MakeQueries(const MlaShape& shape, size_t rows, float limit = 2) {
    return random.Rows(rows, shape.heads * shape.cache_dim(), -limit, limit);
  }

  void ExpectAttendToMatch(const MlaShape& shape, const HostRows& queries, const HostRows& cache) {
    Rig rig(GetParam(), WidestRow(shape));
    const Rows out = rig.Poisoned(queries.count, shape.heads * shape.latent_dim);
    rig->Attend(shape, rig.Put(queries), cache.count - queries.count, rig.PutCache(cache), out);
    EXPECT_TRUE(Matches(rig.Get(out), twin::Attend(shape, queries, cache)))
        << shape.heads << " heads, " << queries.count << " of " << cache.count << " positions";
  }

  void ExpectExpansionToMatch(const MlaShape& shape, Encoding encoding, size_t rows) {
    SCOPED_TRACE(testing::Message() << shape.heads << " heads, " << rows << " rows, encoding "
                                    << static_cast<int>(encoding));
    Rig rig(GetParam(), WidestRow(shape));
    const HostMatrix expansion = random.Matrix(ExpansionShape(shape, encoding));
    const WeightView view = rig.Put(expansion);

    HostRows queries = random.Rows(rows, shape.heads * shape.query_dim());
    if (rows > 1) queries(1, 3) = queries(0, shape.key_dim) = kNan;
    EXPECT_TRUE(
        Matches(Absorb(rig, shape, view, queries), twin::AbsorbQueries(shape, expansion, queries)));

    HostRows latents = random.Rows(rows, shape.heads * shape.latent_dim);
    if (rows > 1) latents(1, 3) = kNan;
    EXPECT_TRUE(
        Matches(Expand(rig, shape, view, latents), twin::ExpandValues(shape, expansion, latents)));
  }

  RandomData random;
};

TEST_P(AttentionSuite, AbsorbsQueriesAndExpandsValues) {
  for (const auto& [shape, rows] :
       {std::pair(kSmall, 1), {kSmall, 300}, {kManyHeads, 9}, {kOneHead, 35}}) {
    for (const Encoding encoding : {Encoding::kBf16, Encoding::kPacked, Encoding::kInt8}) {
      ExpectExpansionToMatch(shape, encoding, rows);
    }
  }
  ExpectExpansionToMatch(kK3, Encoding::kBf16, 2);
}

TEST_P(AttentionSuite, APackedExpansionGivesTheBytesOfBf16) {
  for (const auto& [shape, rows] :
       {std::pair(kSmall, 1), {kSmall, 70}, {kManyHeads, 9}, {kOneHead, 35}, {kK3, 2}}) {
    const HostMatrix bf16 = random.WithEscapes(ExpansionShape(shape).rows, shape.latent_dim);
    Rig rig(GetParam(), WidestRow(shape));
    const WeightView plain = rig.Put(bf16);
    const WeightView packed = rig.Put(bf16.Packed());
    ASSERT_GT(packed.shape.escapes, 100);
    const HostRows queries = random.Rows(rows, shape.heads * shape.query_dim());
    const HostRows latents = random.Rows(rows, shape.heads * shape.latent_dim);
    EXPECT_TRUE(SameBytes(Absorb(rig, shape, packed, queries), Absorb(rig, shape, plain, queries)));
    EXPECT_TRUE(SameBytes(Expand(rig, shape, packed, latents), Expand(rig, shape, plain, latents)));
  }
}

TEST_P(AttentionSuite, AttendsOnBothSidesOfBlockEdges) {
  for (const MlaShape& shape : {kSmall, kManyHeads, kOneHead}) {
    for (const auto& [rows, positions] :
         {std::pair(1, 1), {19, 19}, {1, 256}, {1, 257}, {7, 259}, {2, 513}, {1, 3000}}) {
      ExpectAttendToMatch(shape, MakeQueries(shape, rows),
                          random.Rows(positions, shape.cache_dim()));
    }
  }
}

TEST_P(AttentionSuite, AttendsAWholePrompt) {
  ExpectAttendToMatch(kSmall, MakeQueries(kSmall, 530), random.Rows(530, kSmall.cache_dim()));
}

TEST_P(AttentionSuite, AttendsAtK3Sizes) {
  ExpectAttendToMatch(kK3, MakeQueries(kK3, 2, 1), random.Rows(520, kK3.cache_dim()));
}

TEST_P(AttentionSuite, SurvivesScoresBeyondTheRangeOfExp) {
  ExpectAttendToMatch(kSmall, MakeQueries(kSmall, 3, 300), random.Rows(800, kSmall.cache_dim()));
  // Here every score is far below zero.
  ExpectAttendToMatch(kSmall, random.Rows(3, kSmall.heads * kSmall.cache_dim(), -20, -10),
                      random.Rows(300, kSmall.cache_dim(), 1, 2));
}

TEST_P(AttentionSuite, ANanReachesTheRowsThatSeeIt) {
  HostRows queries = MakeQueries(kSmall, 6);
  queries(1, 5) = kNan;
  for (const size_t position : {0, 100, 256, 517}) {
    for (const size_t column : {size_t{2}, kSmall.latent_dim}) {
      HostRows cache = random.Rows(520, kSmall.cache_dim());
      cache(position, column) = kNan;
      ExpectAttendToMatch(kSmall, queries, cache);
    }
  }
}

TEST_P(AttentionSuite, BytesDoNotDependOnOtherRowsOrThreads) {
  struct Case {
    MlaShape shape;
    size_t first_position, rows;
    Encoding encoding = Encoding::kBf16;
  };
  for (const Case& test : {Case{kSmall, 0, 600},
                           {kSmall, 0, 100, Encoding::kInt8},
                           {kManyHeads, 3060, 20},
                           {kK3, 508, 10}}) {
    const MlaShape& shape = test.shape;
    const HostMatrix expansion = random.Matrix(ExpansionShape(shape, test.encoding));
    const HostRows cache = random.Rows(test.first_position + test.rows, shape.cache_dim());
    const HostRows queries = random.Rows(test.rows, shape.heads * shape.query_dim());
    const auto run = [&](size_t threads, bool in_pieces) {
      Rig rig(GetParam(), WidestRow(shape), threads);
      const WeightView view = rig.Put(expansion);
      const std::vector<const float*> blocks = rig.PutCache(cache);
      const Rows out = rig.Poisoned(test.rows, shape.heads * shape.value_dim);
      const auto run_piece = [&](size_t first, size_t count) {
        const size_t position = test.first_position + first;
        const size_t used_blocks = (position + count - 1) / kCacheBlockPositions + 1;
        const Rows absorbed = rig.Poisoned(count, shape.heads * shape.cache_dim());
        const Rows latents = rig.Poisoned(count, shape.heads * shape.latent_dim);
        rig->AbsorbQueries(shape, view, rig.Put(queries.Slice(first, count)), absorbed);
        rig->Attend(shape, absorbed, position, std::span(blocks).first(used_blocks), latents);
        rig->ExpandValues(shape, view, latents, out.Slice(first, count));
      };
      in_pieces ? ForUnevenPieces(test.rows, run_piece) : run_piece(0, test.rows);
      return rig.Get(out);
    };
    const HostRows expected = run(1, false);
    EXPECT_TRUE(SameBytes(run(5, true), expected)) << shape.heads << " heads";
    EXPECT_TRUE(SameBytes(run(2, false), expected)) << shape.heads << " heads";
  }
}

TEST_P(AttentionSuite, ABf16CacheGivesTheBitsOfItsRoundedValues) {
  for (MlaShape shape : {MlaShape{96, 512, 128, 64, 128}, kSmall, kManyHeads, kOneHead}) {
    for (const auto& [rows, positions] : {std::pair<size_t, size_t>{1, 700}, {24, 270}}) {
      Rig rig(GetParam(), WidestRow(shape));
      const HostRows cache = random.Rows(positions, shape.cache_dim());
      HostRows rounded = cache;
      for (float& value : rounded.values) value = Bf16ToFloat(FloatToBf16(value));
      const Rows queries = rig.Put(MakeQueries(shape, rows));
      const auto attend = [&](const std::vector<const float*>& blocks) {
        const Rows out = rig.Poisoned(rows, shape.heads * shape.latent_dim);
        rig->Attend(shape, queries, positions - rows, blocks, out);
        return rig.Get(out).values;
      };
      shape.cache_type = CacheType::kF32;
      const std::vector<float> expected = attend(rig.PutCache(rounded));

      shape.cache_type = CacheType::kBf16;
      EXPECT_TRUE(attend(rig.PutCache(cache, CacheType::kBf16)) == expected)
          << shape.heads << " heads, " << rows << " rows";
    }
  }
}

RUN_ON_EVERY_BACKEND(AttentionSuite);

}  // namespace
}  // namespace deltafin
