// The three steps of sparse attention, against their twins.

#include <algorithm>
#include <bit>
#include <cmath>
#include <numeric>

#include "compute/rig.h"
#include "compute/twins.h"
#include "tensor/bf16.h"

namespace deltafin {
namespace {

constexpr MlaShape kSparseK31 = {96, 512, 128, 64, 128, CacheType::kF32, {32, 128, 2048}};
constexpr MlaShape kSparseSmall = {3, 96, 64, 32, 32, CacheType::kF32, {5, 32, 48}};
constexpr MlaShape kSparseManyHeads = {37, 32, 32, 32, 96, CacheType::kF32, {37, 64, 100}};
constexpr MlaShape kSparseOneHead = {1, 32, 32, 32, 32, CacheType::kF32, {1, 160, 1}};

class SparseAttentionSuite : public BackendTest {
 protected:
  static Rig MakeRig(const MlaShape& shape, size_t threads = 3) {
    return {GetParam(),
            std::max({shape.heads * shape.cache_dim(), shape.entry_dim(),
                      shape.indexer.heads * shape.indexer.head_dim}),
            threads};
  }

  // Its values are exact in the cache's type.
  HostRows MakeCache(const MlaShape& shape, size_t positions) {
    HostRows cache = random.Rows(positions, shape.entry_dim());
    if (shape.cache_type == CacheType::kBf16) {
      for (float& value : cache.values) value = Bf16ToFloat(FloatToBf16(value));
    }
    return cache;
  }

  HostRows MakeQueries(const MlaShape& shape, size_t rows) {
    return random.Rows(rows, shape.heads * shape.cache_dim(), -1, 1);
  }

  // A NaN shows if an operation reads the columns that belong to another.
  static void Spoil(HostRows& cache, size_t first_column, size_t columns) {
    for (size_t row = 0; row < cache.count; ++row)
      std::fill_n(&cache(row, first_column), columns, kNan);
  }

  void ExpectScoresToMatch(const MlaShape& shape, size_t rows, size_t positions) {
    const IndexerShape& indexer = shape.indexer;
    const HostRows queries = random.Rows(rows, indexer.heads * indexer.head_dim);
    const HostRows gates = random.Rows(rows, indexer.heads);
    HostRows cache = MakeCache(shape, positions);
    Spoil(cache, 0, shape.cache_dim());
    EXPECT_TRUE(Matches(MakeRig(shape).Score(shape, queries, gates, cache),
                        twin::ScorePositions(shape, queries, gates, cache)))
        << indexer.heads << " heads, " << rows << " of " << positions << " positions in "
        << NameOf(shape.cache_type);
  }

  // Each score is one of `values`.
  HostRows DrawScores(size_t rows, size_t positions, const std::vector<float>& values) {
    HostRows scores = random.Rows(rows, positions, 0, values.size() - 0.001f);
    for (float& score : scores.values) score = values[static_cast<size_t>(score)];
    return scores;
  }

  // What a row does not see is given the best of scores.
  static void ExpectChoiceToMatch(Rig& rig, HostRows scores, size_t top_k) {
    for (size_t row = 0; row + 1 < scores.count; ++row) {
      const size_t unseen = scores.count - 1 - row;
      std::fill_n(&scores(row, scores.width - unseen), unseen, row % 2 == 0 ? kNan : HUGE_VALF);
    }
    EXPECT_EQ(rig.Choose(scores, top_k).values, twin::ChoosePositions(scores, top_k).values)
        << "top " << top_k << ", " << scores.count << " of " << scores.width << " positions";
  }

  static HostRows AttendToChosen(Rig& rig, const MlaShape& shape, const HostRows& queries,
                                 const Positions& chosen, const HostRows& cache) {
    const Rows out = rig.Poisoned(queries.count, shape.heads * shape.latent_dim);
    rig->AttendToChosen(shape, rig.Put(queries), rig.PutPositions(chosen),
                        rig.PutCache(cache, shape.cache_type), out);
    return rig.Get(out);
  }

  // All of the cache that no row should read is NaN.
  void ExpectAttentionToMatch(const MlaShape& shape, const Positions& chosen, size_t positions) {
    const HostRows queries = MakeQueries(shape, chosen.count);
    const HostRows entries = MakeCache(shape, positions);
    HostRows cache(positions, shape.entry_dim(), kNan);
    for (const uint32_t position : chosen.values) {
      if (position != kNanPosition)
        std::copy_n(&entries(position, 0), shape.cache_dim(), &cache(position, 0));
    }
    Rig rig = MakeRig(shape);
    EXPECT_TRUE(Matches(AttendToChosen(rig, shape, queries, chosen, cache),
                        twin::AttendToChosen(shape, queries, chosen, cache)))
        << shape.heads << " heads, " << chosen.count << " rows, top " << chosen.width << " in "
        << NameOf(shape.cache_type);
  }

  static std::vector<MlaShape> InBothTypes(std::initializer_list<MlaShape> shapes) {
    std::vector<MlaShape> both;
    for (const MlaShape& shape : shapes) {
      both.insert(both.end(), 2, shape);
      both.back().cache_type = CacheType::kBf16;
    }
    return both;
  }

  RandomData random;
};

TEST_P(SparseAttentionSuite, ScoresOnBothSidesOfBlockEdges) {
  for (const MlaShape& shape : InBothTypes({kSparseSmall, kSparseOneHead})) {
    for (const auto& [rows, positions] :
         {std::pair(1, 1), {35, 35}, {1, 256}, {1, 257}, {19, 258}, {2, 513}}) {
      ExpectScoresToMatch(shape, rows, positions);
    }
  }
  for (const MlaShape& shape : InBothTypes({kSparseManyHeads, kSparseK31}))
    ExpectScoresToMatch(shape, 2, 257);
}

TEST_P(SparseAttentionSuite, ScoresALongContext) {
  ExpectScoresToMatch({1, 32, 32, 32, 32, CacheType::kF32, {2, 32, 1}}, 1, 12'900);
}

TEST_P(SparseAttentionSuite, ANanReachesTheScoresThatUseIt) {
  const MlaShape& shape = kSparseSmall;
  HostRows queries = random.Rows(4, shape.indexer.heads * shape.indexer.head_dim);
  HostRows gates = random.Rows(4, shape.indexer.heads);
  HostRows cache = MakeCache(shape, 260);
  queries(0, 40) = gates(2, 4) = cache(7, shape.cache_dim()) = cache(258, shape.entry_dim() - 1) =
      kNan;
  EXPECT_TRUE(Matches(MakeRig(shape).Score(shape, queries, gates, cache),
                      twin::ScorePositions(shape, queries, gates, cache)));
}

TEST_P(SparseAttentionSuite, ChoosesByTheStatedRule) {
  constexpr float kTiny = 1e-40f;
  HostRows scores(1, 10);
  scores.values = {HUGE_VALF, kTiny, 0, -kNan, -HUGE_VALF, -0.0f, 2, -kTiny, -1, -3};
  Rig rig = MakeRig(kSparseOneHead);
  for (const std::vector<uint32_t>& expected : {std::vector<uint32_t>{kNanPosition},
                                                {0, kNanPosition},
                                                {0, kNanPosition, 6, 7},
                                                {0, 2, kNanPosition, 5, 6, 7},
                                                {0, 1, 2, kNanPosition, 5, 6, 7, 8},
                                                {0, 1, 2, kNanPosition, 4, 5, 6, 7, 8, 9}}) {
    EXPECT_EQ(rig.Choose(scores, expected.size()).values, expected);
  }
}

TEST_P(SparseAttentionSuite, ChoosesTheBestOfWhatARowSees) {
  Rig rig = MakeRig(kSparseOneHead);
  for (const size_t top_k : {1, 48, 100, 300, 2048}) {
    ExpectChoiceToMatch(rig, random.Rows(19, top_k + 18), top_k);
    ExpectChoiceToMatch(rig, random.Rows(3, 4097), top_k);
    ExpectChoiceToMatch(rig, random.Rows(1, 2500, -9, -1), top_k);
  }
}

TEST_P(SparseAttentionSuite, ChoosesAmongTiesAndNeighbours) {
  // These differ from one another in each single bit, so every digit of a radix selection decides.
  std::vector<float> neighbours;
  neighbours.reserve(32);
  for (int bit = 0; bit < 32; ++bit)
    neighbours.push_back(std::bit_cast<float>(0x3A5A5A5AU ^ 1U << bit));
  Rig rig = MakeRig(kSparseOneHead);
  for (const std::vector<float>& values : {std::vector{1.5f},
                                           {0.0f, -0.0f, 1e-39f, -1e-45f, -0x1p-126f},
                                           {0.0f, -0.0f, 0x1p-126f, -1},
                                           {-HUGE_VALF},
                                           {HUGE_VALF, -HUGE_VALF, 3e38f, -3e38f, 0},
                                           {kNan, -kNan, HUGE_VALF, 1, 1, 1, 1},
                                           neighbours}) {
    for (const size_t top_k : {1, 100, 300, 2048})
      ExpectChoiceToMatch(rig, DrawScores(2, 2400, values), top_k);
  }
  ExpectChoiceToMatch(rig, random.Rows(2, 2400, 1, 1.0001f), 300);
}

TEST_P(SparseAttentionSuite, ChoosesFromLongRows) {
  Rig rig = MakeRig(kSparseOneHead, 5);
  HostRows scores = random.Rows(1, (1 << 20) + 77);
  for (float& score : scores.values)
    score = std::round(score * 1000);  // Some 260 share each value.
  scores(0, 0) = scores.values.back() = 5000;
  ExpectChoiceToMatch(rig, scores, 2048);

  // Here all that are chosen lie together: at the end, and then at the start.
  ExpectChoiceToMatch(rig, HostRows(2, 70'001), 2048);
  HostRows falling(1, 70'001);
  std::iota(falling.values.rbegin(), falling.values.rend(), -60'000.0f);
  ExpectChoiceToMatch(rig, falling, 300);
}

TEST_P(SparseAttentionSuite, AttendsToTheChosenAlone) {
  for (const MlaShape& shape : InBothTypes({kSparseSmall, kSparseOneHead})) {
    for (const auto& [rows, top_k] : {std::pair(3, 1), {19, 48}, {1, 256}, {2, 257}, {1, 300}}) {
      ExpectAttentionToMatch(shape, random.Choices(rows, top_k, 777), 777);
    }
  }
  for (const MlaShape& shape : InBothTypes({kSparseManyHeads}))
    ExpectAttentionToMatch(shape, random.Choices(3, 100, 515), 515);
  ExpectAttentionToMatch(kSparseSmall, random.Choices(1, 2048, 3000), 3000);
  ExpectAttentionToMatch(kSparseK31, random.Choices(1, 48, 260), 260);
}

TEST_P(SparseAttentionSuite, ANanPositionSpoilsOnlyItsRow) {
  for (const size_t rows : {2, 13}) {
    for (const size_t place : {0, 300, 519}) {
      Positions chosen = random.Choices(rows, 520, 600);
      chosen(place % 2, place) = kNanPosition;
      ExpectAttentionToMatch(kSparseOneHead, chosen, 600);
    }
  }
}

TEST_P(SparseAttentionSuite, ChoosingEveryPositionIsDenseAttention) {
  for (const MlaShape& shape : InBothTypes({kSparseSmall, kSparseManyHeads})) {
    for (const size_t positions : {1, 48, 256, 530}) {
      SCOPED_TRACE(testing::Message() << shape.heads << " heads, " << positions << " positions in "
                                      << NameOf(shape.cache_type));
      Rig rig = MakeRig(shape);
      const HostRows queries = MakeQueries(shape, 1);
      HostRows cache = MakeCache(shape, positions);
      Spoil(cache, shape.cache_dim(), shape.indexer.head_dim);
      const Rows out = rig.Poisoned(1, shape.heads * shape.latent_dim);
      rig->Attend(shape, rig.Put(queries), positions - 1, rig.PutCache(cache, shape.cache_type),
                  out);
      const HostRows dense = rig.Get(out);
      EXPECT_TRUE(Matches(dense, twin::Attend(shape, queries, cache)));
      const Positions all = rig.Choose(random.Rows(1, positions), positions);
      EXPECT_TRUE(SameBytes(AttendToChosen(rig, shape, queries, all, cache), dense));
    }
  }
}

// The steps follow one another in the back end's memory, as in a pass.
TEST_P(SparseAttentionSuite, BytesDoNotDependOnOtherRowsOrThreads) {
  constexpr size_t kFirstPosition = 470;
  constexpr size_t kRows = 70;
  const MlaShape shape = {3, 32, 32, 32, 32, CacheType::kF32, {9, 32, 300}};
  const HostRows cache = MakeCache(shape, kFirstPosition + kRows);
  const HostRows index_queries = random.Rows(kRows, shape.indexer.heads * shape.indexer.head_dim);
  const HostRows gates = random.Rows(kRows, shape.indexer.heads);
  const HostRows queries = MakeQueries(shape, kRows);
  const auto run = [&](size_t threads, bool in_pieces) {
    Rig rig = MakeRig(shape, threads);
    const std::vector<const float*> blocks = rig.PutCache(cache);
    const Rows room = rig.Poisoned(kRows, blocks.size() * kCacheBlockPositions);
    const Rows out = rig.Poisoned(kRows, shape.heads * shape.latent_dim);
    const auto run_piece = [&](size_t first, size_t count) {
      const size_t position = kFirstPosition + first;
      const auto used = std::span(blocks).first((position + count - 1) / kCacheBlockPositions + 1);
      const Rows scores = room.Slice(0, count).Columns(0, position + count);
      const Rows chosen = rig.Poisoned(count, shape.indexer.top_k);
      rig->ScorePositions(shape, rig.Put(index_queries.Slice(first, count)),
                          rig.Put(gates.Slice(first, count)), position, used, scores);
      rig->ChoosePositions(scores, position, chosen);
      rig->AttendToChosen(shape, rig.Put(queries.Slice(first, count)), chosen, used,
                          out.Slice(first, count));
    };
    in_pieces ? ForUnevenPieces(kRows, run_piece) : run_piece(0, kRows);
    return rig.Get(out);
  };
  const HostRows expected = run(1, false);
  EXPECT_TRUE(
      std::ranges::all_of(expected.values, [](float value) { return std::isfinite(value); }));
  EXPECT_TRUE(SameBytes(run(5, true), expected));
  EXPECT_TRUE(SameBytes(run(2, false), expected));
}

RUN_ON_EVERY_BACKEND(SparseAttentionSuite);

}  // namespace
}  // namespace deltafin
