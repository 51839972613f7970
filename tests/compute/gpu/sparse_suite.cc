// Sparse attention at sizes that make a GPU split its work into chunks, rounds and batches.

#include <algorithm>
#include <bit>
#include <cmath>

#include "base/sizes.h"
#include "compute/gpu/card.h"
#include "compute/rig.h"

namespace deltafin {
namespace {

void ExpectTheCpusChoice(const HostRows& scores, size_t top_k) {
  const auto choose = [&](const TestBackend& backend) {
    Rig rig(backend, kWidthStep);
    const Rows chosen = rig.Poisoned(scores.count, top_k);
    rig->ChoosePositions(rig.Put(scores), scores.width - scores.count, chosen);
    return rig.Get(chosen);
  };
  EXPECT_TRUE(SameBytes(choose(TestCard()), choose(CpuTestBackend())))
      << top_k << " of " << scores.width;
}

// Row r has about 32^r different scores, so the ties at the threshold go from all to none.
HostRows TiedScores(size_t rows, size_t positions) {
  HostRows scores = RandomData().Rows(rows, positions, 0, 1);
  for (size_t row = 0; row < rows; ++row) {
    const float steps = std::pow(32.0F, static_cast<float>(row % 5));
    for (size_t i = 0; i < positions; ++i)
      scores(row, i) = std::floor(scores(row, i) * steps) - steps / 2;
  }
  return scores;
}

// Row 0 sees nothing of the last chunk.
TEST(GpuSparse, ChoosesAcrossChunks) {
  for (const size_t top_k : {1, 5000, 8190}) ExpectTheCpusChoice(TiedScores(5, 8194), top_k);
}

TEST(GpuSparse, ChoosesFromChunksOfSeveralRounds) {
  HostRows scores = TiedScores(2, 530'001).Slice(1, 1);
  scores(0, 300'000) = -kNan;
  ExpectTheCpusChoice(scores, 20'000);
}

TEST(GpuLarge, ChoosesFromMillionsOfPositions) {
  for (const size_t positions : {1 << 20, 3'000'001})
    ExpectTheCpusChoice(TiedScores(5, positions), 2048);
}

TEST(GpuLarge, ChoosesInSeveralBatchesOfRows) {
  ExpectTheCpusChoice(TiedScores(300, 500'000), 100);
}

// All three steps, for the last rows of `positions`.
void ExpectTheCpusAttention(const MlaShape& shape, size_t rows, size_t positions) {
  const auto attend = [&](const TestBackend& backend) {
    RandomData random;
    Rig rig(backend, shape.heads * shape.cache_dim());
    const IndexerShape& indexer = shape.indexer;
    const auto blocks = rig.PutCache(random.Rows(positions, shape.entry_dim()), shape.cache_type);
    const Rows index_queries = rig.Put(random.Rows(rows, indexer.heads * indexer.head_dim));
    const Rows gates = rig.Put(random.Rows(rows, indexer.heads), Rig::Layout::kUnaligned);
    const Rows queries = rig.Put(random.Rows(rows, shape.heads * shape.cache_dim()));
    const Rows scores =
        rig.Poisoned(rows, RoundUp(positions, kCacheBlockPositions)).Columns(0, positions);
    const Rows chosen = rig.Poisoned(rows, indexer.top_k);
    const Rows out = rig.Poisoned(rows, shape.heads * shape.latent_dim);
    rig->ScorePositions(shape, index_queries, gates, positions - rows, blocks, scores);
    rig->ChoosePositions(scores, positions - rows, chosen);
    rig->AttendToChosen(shape, queries, chosen, blocks, out);
    return rig.Get(out);
  };
  EXPECT_TRUE(SameBytes(attend(TestCard()), attend(CpuTestBackend())));
}

TEST(GpuSparse, ATokensHeadsMayFillMoreThanATile) {
  ExpectTheCpusAttention({67, 32, 32, 32, 32, CacheType::kBf16, {35, 32, 260}}, 2, 513);
}

TEST(GpuLarge, SparseAttentionHoldsAtRealWidths) {
  for (const CacheType type : {CacheType::kF32, CacheType::kBf16})
    ExpectTheCpusAttention({96, 512, 128, 64, 128, type, {32, 128, 2048}}, 90, 16'400);
}

TEST(GpuLarge, ScoresAMillionPositionsInSeveralBatchesOfRows) {
  ExpectTheCpusAttention({1, 32, 32, 32, 32, CacheType::kF32, {5, 32, 5000}}, 20, 1 << 20);
}

TEST(GpuLarge, AttendsToALongListInSeveralBatchesOfBlocks) {
  ExpectTheCpusAttention({2, 32, 32, 32, 32, CacheType::kF32, {64, 96, 40'000}}, 3, 50'000);
}

}  // namespace
}  // namespace deltafin
