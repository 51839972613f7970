// Sizes at which the GPU changes its tiling, or its scratch memory forces several batches.

#include <numeric>

#include "compute/gpu/card.h"
#include "compute/rig.h"
#include "compute/twins.h"

namespace deltafin {
namespace {

HostRows Multiply(Rig& rig, const WeightView& weights, Rows x) {
  const Rows out = rig.Poisoned(x.count, weights.shape.rows, Rig::Layout::kUnaligned);
  rig->MatMul(weights, x, out);
  return rig.Get(out);
}

// Matrices this tall reach every tiling, and these widths end in each part of a chunk and a slice.
constexpr size_t kTallRows = 8203;
constexpr size_t kWidths[] = {32, 224, 512, 1184};
constexpr size_t kInputs = 166;

void ExpectEveryTilingToGive(Rig& rig, const WeightView& weights, Rows x, const HostRows& whole) {
  EXPECT_TRUE(SameBytes(Multiply(rig, weights, x), whole)) << "all rows of " << x.width;
  ForUnevenPieces(x.count, [&](size_t first, size_t count) {
    EXPECT_TRUE(SameBytes(Multiply(rig, weights, x.Slice(first, count)), whole.Slice(first, count)))
        << count << " rows of " << x.width;
  });
}

TEST(GpuLarge, EveryTilingOfAProductGivesTheSameBytes) {
  RandomData random;
  for (const Encoding encoding : {Encoding::kBf16, Encoding::kMxfp4, Encoding::kInt8}) {
    for (const size_t cols : kWidths) {
      const HostMatrix weights = random.Matrix({encoding, kTallRows, cols});
      const HostRows values = random.Rows(kInputs, cols);
      Rig rig(TestCard(), cols);
      const WeightView view = rig.Put(weights);
      const Rows x = rig.Put(values);
      const HostRows whole = Multiply(rig, view, x);
      EXPECT_TRUE(Matches(whole.Slice(kInputs - 1, 1),
                          twin::MatMul(weights, values.Slice(kInputs - 1, 1))));
      ExpectEveryTilingToGive(rig, view, x, whole);
    }
  }
}

TEST(GpuLarge, EveryTilingOfAPackedProductGivesTheBytesOfBf16) {
  RandomData random;
  for (const size_t cols : kWidths) {
    const HostMatrix bf16 = random.WithEscapes(kTallRows, cols);
    const HostMatrix packed = bf16.Packed();
    ASSERT_GT(packed.shape.escapes, kTallRows * cols / 200);
    Rig rig(TestCard(), cols);
    const Rows x = rig.Put(random.Rows(kInputs, cols));
    ExpectEveryTilingToGive(rig, rig.Put(packed), x, Multiply(rig, rig.Put(bf16), x));
  }
}

// With no signs to cancel, a GPU that truncated its sums would be off by thousands of roundoffs.
TEST(GpuLarge, ALongSumOfPositiveTermsKeepsF32Accuracy) {
  constexpr size_t kCols = 33792;
  RandomData random;
  HostMatrix weights = random.Matrix({Encoding::kBf16, 64, kCols});
  for (size_t i = 1; i < weights.values.size(); i += 2) weights.values[i] &= std::byte{0x7F};
  const HostRows x = random.Rows(1, kCols, 0, 2);
  Rig rig(TestCard(), kCols);
  const HostRows out = Multiply(rig, rig.Put(weights), rig.Put(x));
  const Estimates exact = twin::MatMul(weights, x);
  for (size_t i = 0; i < out.width; ++i) {
    EXPECT_NEAR(out(0, i) / exact(0, i).value, 1, 32 * kRoundoff);
  }
}

TEST(GpuLarge, ExpertsGiveTheSameBytesInLargeAndSmallJobs) {
  constexpr size_t kRows = 2500;
  constexpr Activation kSitu = {Activation::Kind::kSitu, 4, 25};
  RandomData random;
  for (const Encoding encoding : {Encoding::kBf16, Encoding::kMxfp4}) {
    Rig rig(TestCard(), 1056);
    std::vector<uint32_t> choices(kRows);
    std::iota(choices.rbegin(), choices.rend(), 0);
    ExpertJob job = {rig.Put(random.Matrix({encoding, 1056, 800})),
                     rig.Put(random.Matrix({encoding, 1056, 800})),
                     rig.Put(random.Matrix({encoding, 800, 1056})), choices};
    const Rows x = rig.Put(random.Rows(kRows, 800));
    const Rows whole = rig.Poisoned(kRows, 800);
    rig->RunExperts(kSitu, {&job, 1}, 1, x, whole);

    const Rows pieces = rig.Poisoned(kRows, 800);
    ForUnevenPieces(kRows, [&](size_t first, size_t count) {
      job.choices = std::span(choices).subspan(first, count);
      rig->RunExperts(kSitu, {&job, 1}, 1, x, pieces);
    });
    EXPECT_TRUE(SameBytes(rig.Get(pieces), rig.Get(whole)));
  }
}

TEST(GpuLarge, KdaMatchesItsTwinAcrossBatches) {
  constexpr size_t kRows = 800;
  RandomData random;
  for (const KdaShape& shape : {KdaShape{20, 64, 4, -5.0f, 1e-5f}, {1, 288, 3, -5.0f, 1e-5f}}) {
    const size_t width = shape.width();
    const twin::KdaData data = {.conv = random.Rows(3 * shape.conv_taps, width, -1, 1),
                                .decay_rate = random.Rows(1, shape.heads, 0.5f, 2),
                                .decay_bias = random.Rows(1, width, -2, 0),
                                .norm = random.Rows(1, shape.head_dim),
                                .q = random.Rows(kRows, width),
                                .k = random.Rows(kRows, width),
                                .v = random.Rows(kRows, width),
                                .decay = random.Rows(kRows, width),
                                .beta = random.Rows(kRows, shape.heads)};
    const HostRows start(1, shape.state_values());
    Rig rig(TestCard(), width);
    const Rows state = rig.Put(start);
    const Rows out = rig.Poisoned(kRows, width);
    rig->RunKda(shape,
                {rig.PutDense(data.conv), rig.PutDense(data.decay_rate),
                 rig.PutDense(data.decay_bias), rig.PutDense(data.norm)},
                {rig.Put(data.q), rig.Put(data.k), rig.Put(data.v), rig.Put(data.decay),
                 rig.Put(data.beta)},
                state.data, out);
    Estimates expected_state = start;
    EXPECT_TRUE(Matches(rig.Get(out), twin::RunKda(shape, data, expected_state)));
    EXPECT_TRUE(Matches(rig.Get(state), expected_state));
  }
}

// The last row matches its twin, and has the same bytes alone as among the others.
void ExpectAttendToHold(const MlaShape& shape, size_t rows, size_t positions) {
  RandomData random;
  const HostRows cache = random.Rows(positions, shape.cache_dim());
  const HostRows values = random.Rows(rows, shape.heads * shape.cache_dim());
  Rig rig(TestCard(), values.width);
  const Rows placed = rig.Put(cache, Rig::Layout::kDense);
  std::vector<const float*> blocks(positions / kCacheBlockPositions);
  for (size_t i = 0; i < blocks.size(); ++i) blocks[i] = placed.row(i * kCacheBlockPositions);

  const Rows queries = rig.Put(values);
  const Rows all = rig.Poisoned(rows, shape.heads * shape.latent_dim);
  const Rows last = rig.Poisoned(1, all.width);
  rig->Attend(shape, queries, positions - rows, blocks, all);
  rig->Attend(shape, queries.Slice(rows - 1, 1), positions - 1, blocks, last);
  EXPECT_TRUE(Matches(rig.Get(last), twin::Attend(shape, values.Slice(rows - 1, 1), cache)));
  EXPECT_TRUE(SameBytes(rig.Get(all.Slice(rows - 1, 1)), rig.Get(last)));
}

TEST(GpuLarge, AttendsToAMillionPositions) { ExpectAttendToHold({1, 32, 32, 32, 32}, 40, 1 << 20); }

TEST(GpuLarge, AttendsInSeveralBatchesOfQueries) {
  ExpectAttendToHold({7, 1056, 32, 32, 32}, 700, 1024);
}

}  // namespace
}  // namespace deltafin
