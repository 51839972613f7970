// Synthetic weights pack like the released ones, and the engine has room for that.

#include <algorithm>
#include <map>
#include <nlohmann/json.hpp>

#include "measure/model/rig.h"
#include "measure/synth/synth.h"
#include "measure/synth/synth_values.h"
#include "model/test_model.h"
#include "open/nominal_catalog.h"
#include "support/files.h"
#include "tensor/packing.h"

namespace deltafin::measure {
namespace {

double Per1024(const MatrixShape& shape) {
  return 1024.0 * shape.escapes / shape.rows / shape.cols;
}

TEST(RealEscapes, MatricesOfK3sWidthsHaveThePublishedCountsAndRoomForThem) {
  const ModelConfig config = RigConfig(4);
  const std::map<TensorId, double> published = {
      {{0, Role::kMlpGate}, 1.05},  {{0, Role::kMlpDown}, 1.23}, {{1, Role::kDecay}, 1.93},
      {{1, Role::kQuery}, 0.22},    {{1, Role::kMlpUp}, 2.83},   {{1, Role::kMlpDown}, 5.22},
      {{3, Role::kExpansion}, 0.22}};
  size_t seen = 0;
  for (const TensorSpec& spec : ListSpine(config)) {
    if (!published.contains(spec.id)) continue;
    ++seen;
    const size_t cols = spec.shape[1];
    const size_t rows = 2 * kMiB / cols;
    std::vector<std::byte> bf16(2 * rows * cols);
    RandomStream random(1, seen);
    FillBf16Rows(random, cols, RealEscapesPer1024(config, spec.id), bf16);
    const MatrixShape shape = PackedShape(bf16, rows, cols);
    EXPECT_NEAR(Per1024(shape) / published.at(spec.id), 1, 0.2) << spec.name;
    EXPECT_LT(shape.escapes, TypicalPackedShape(rows, cols, spec.id.role).escapes) << spec.name;
    EXPECT_LT(shape.escapes, TypicalPackedShape(rows, cols).escapes) << spec.name;
  }
  EXPECT_EQ(seen, published.size());
}

TEST(RealEscapes, LieInWholeColumns) {
  constexpr size_t kRows = 256;
  constexpr size_t kCols = 6144;
  std::vector<uint16_t> weights(kRows * kCols);
  for (size_t half = 0; half < 2; ++half) {
    RandomStream random(1, half);
    const auto rows = std::span(weights).subspan(half * weights.size() / 2, weights.size() / 2);
    FillBf16Rows(random, kCols, kSharedDownEscapes, std::as_writable_bytes(rows));
  }
  constexpr unsigned kLowestLevel = 54;
  std::vector<size_t> escapes(kCols);
  for (size_t i = 0; i < weights.size(); ++i) {
    escapes[i % kCols] += (weights[i] >> 8 & 0x7F) < kLowestLevel;
  }
  EXPECT_NEAR(std::ranges::count_if(escapes, [](size_t count) { return count > 10; }), 0.04 * kCols,
              0.005 * kCols);
}

class RealEscapesInAModel : public testing::Test {
 protected:
  // The tiny model, with shared experts large enough for their counts to be near the mean.
  static std::string ConfigJson() {
    auto config = nlohmann::json::parse(Slurp(GoldenPath("tiny-k3/config.json")));
    config["text_config"]["num_shared_experts"] = 16;
    return config.dump();
  }

  TempFolder folder;
};

TEST_F(RealEscapesInAModel, ACheckpointIsPackedAtItsFirstReadAndKeepsItsBits) {
  WriteSyntheticCheckpoint(folder.path(), ConfigJson(), {});
  const auto model = LoadTestModel(TestBackends()[0], folder.path());
  const Spine& spine = model->weights().spine();
  const std::vector<TokenId> tokens = RandomTokens(2, 1);
  RunInPieces(*model, tokens, 2);
  const uint64_t bytes_read = spine.bytes_read();
  const size_t held_bytes = spine.HeldBytes(0);
  const std::vector<float> logits = RunInPieces(*model, tokens, 2);
  EXPECT_EQ(spine.bytes_read(), bytes_read);
  EXPECT_EQ(spine.HeldBytes(0), held_bytes);
  for (const Residency::Placement& piece : spine.ListPlacements()) {
    if (piece.id.role != Role::kMlpDown) continue;
    EXPECT_EQ(piece.used.encoding, Encoding::kPacked);
  }
  const auto plain =
      LoadTestModel(TestBackends()[0], folder.path(), {.weights = {.spine = SpineForm::kBf16}});
  EXPECT_TRUE(SameBytes(logits, RunInPieces(*plain, tokens, 2)));
}

TEST_F(RealEscapesInAModel, TheRigHasThemAndAPlanExpectsNoFewer) {
  const Catalog nominal = MakeNominalCatalog(ConfigJson(), "the test's config");
  const EmulatedRig rig(nominal.config, {ExpertForm::kPlain}, folder.path(), 2,
                        [](double /*share*/) {});
  const Catalog catalog = EmulatedRig::Open(nominal.config, folder.path(), rig.file(),
                                            rig.Stripe(ExpertForm::kPlain, kRigPaceGbS, 1));
  const auto shape_in = [](const Catalog& source, const TensorSpec& spec) {
    return source.LocateMatrix(spec, kSpinePieceBytes).at(0).weights.layout.matrices[0].shape;
  };
  for (const TensorSpec& spec : ListSpine(nominal.config)) {
    if (!spec.is_matrix || spec.id.role == Role::kEmbedding) continue;
    const MatrixShape shape = shape_in(catalog, spec);
    EXPECT_LE(shape.bytes(), shape_in(nominal, spec).bytes()) << spec.name;
    if (spec.id != TensorId{1, Role::kMlpDown}) continue;
    EXPECT_NEAR(Per1024(shape), 5.2, 0.8);
  }
}

}  // namespace
}  // namespace deltafin::measure
