#include <cmath>
#include <cstring>
#include <fstream>
#include <map>

#include "base/random.h"
#include "format/checkpoint/checkpoint.h"
#include "model/test_model.h"
#include "support/errors.h"
#include "support/files.h"
#include "tensor/bf16.h"
#include "tensor/packing.h"
#include "tensor/scale_packing.h"

namespace deltafin {
namespace {

namespace fs = std::filesystem;

constexpr std::optional<double> kShares[] = {0.0, 0.3, 0.8, 1.5, std::nullopt};
constexpr size_t kPieceBytes = 40 * kKiB;  // Cuts the larger matrices.

// Copies a checkpoint, and edits each row of its spine's matrices.
void CopyEdited(const fs::path& from, const fs::path& to,
                const std::function<void(TensorId, std::span<uint16_t> row)>& edit) {
  fs::copy(from, to);
  const Checkpoint checkpoint = ReadCheckpoint(to);
  for (const TensorSpec& spec : ListSpine(checkpoint.config)) {
    if (!spec.is_matrix || spec.id.role == Role::kEmbedding) continue;
    const io::Extent& extent = checkpoint.spine.at(spec.id).extent;
    std::vector<uint16_t> weights(extent.bytes / 2);
    std::memcpy(weights.data(), ReadExtent(checkpoint.table, extent).data(), extent.bytes);
    for (size_t first = 0; first < weights.size(); first += spec.shape[1]) {
      edit(spec.id, std::span(weights).subspan(first, spec.shape[1]));
    }
    std::ofstream(checkpoint.table.files[extent.file].path, std::ios::binary | std::ios::in)
        .seekp(extent.offset)
        .write(reinterpret_cast<const char*>(weights.data()), extent.bytes);
  }
}

// Serves a checkpoint's matrices and expert scales from one file, packed as a store holds them.
class PackedLocator final : public Locator {
 public:
  // Gets the side data of each packed matrix, and the scales of each expert before packing.
  using Damage = std::function<void(Encoding, std::span<std::byte>)>;

  PackedLocator(const fs::path& checkpoint, fs::path file, const Damage& damage = {})
      : checkpoint_(ReadCheckpoint(checkpoint)),
        original_(OpenCheckpoint(checkpoint).locator),
        path_(std::move(file)) {
    for (const TensorSpec& spec : ListSpine(checkpoint_.config)) {
      if (spec.is_matrix && spec.id.role != Role::kEmbedding) AddMatrix(spec, damage);
    }
    for (size_t i = 0; i < checkpoint_.config.expert_count(); ++i) AddExpert(i, damage);
    Spit(path_, contents_);
  }

  const fs::path& path() const { return path_; }

  std::vector<StoredRows> LocateMatrix(const TensorSpec& matrix, size_t /*bytes*/) const override {
    return matrices_.at(matrix.id);
  }
  StoredValues LocateValues(TensorId id, size_t first, size_t count) const override {
    return original_->LocateValues(id, first, count);
  }
  StoredWeights LocateExpert(size_t number) const override { return experts_[number]; }
  size_t LargestExpertBytes() const override { return experts_[0].layout.bytes; }

 private:
  std::vector<io::BlockRead> Append(const Bytes& payload) {
    const io::Extent extent = {checkpoint_.table.files.size(), contents_.size(), payload.size()};
    contents_.append(reinterpret_cast<const char*>(payload.data()), payload.size());
    contents_.resize(RoundUp(contents_.size(), io::kBlockBytes));
    return {{extent}};
  }

  void AddMatrix(const TensorSpec& spec, const Damage& damage) {
    const Bytes whole = ReadExtent(checkpoint_.table, checkpoint_.spine.at(spec.id).extent);
    const std::vector<size_t> cuts = CutRows(spec, kPieceBytes);
    const size_t cols = spec.shape[1];
    for (size_t i = 0; i + 1 < cuts.size(); ++i) {
      const size_t rows = cuts[i + 1] - cuts[i];
      const auto bf16 = std::span(whole).subspan(cuts[i] * cols * 2, rows * cols * 2);
      const MatrixShape shape = PackedShape(bf16, rows, cols);
      Bytes payload(shape.bytes());
      const auto side_data = std::span(payload).last(shape.scale_bytes());
      EXPECT_TRUE(Pack(bf16, shape, std::span(payload).first(shape.value_bytes()), side_data));
      if (damage) damage(Encoding::kPacked, side_data);
      const WeightLayout layout = {{{shape, 0, shape.value_bytes()}},
                                   RoundUp(shape.bytes(), io::kBlockBytes)};
      matrices_[spec.id].push_back({cuts[i], {Append(payload), layout}});
    }
  }

  void AddExpert(size_t number, const Damage& damage) {
    const auto shapes = ExpertShapes(checkpoint_.config, Encoding::kMxfp4);
    Bytes payload;
    std::vector<size_t> offsets;
    for (const io::Extent& extent : checkpoint_.ExpertExtents(number)) {
      offsets.push_back(payload.size());
      std::ranges::copy(ReadExtent(checkpoint_.table, extent), std::back_inserter(payload));
    }
    WeightLayout layout = {.bytes =
                               RoundUp(payload.size() + kMostScaleGrowthBytes, io::kBlockBytes)};
    for (size_t i = 0; i < kExpertMatrices; ++i) {
      layout.matrices.push_back({shapes[i], offsets[i], offsets[kExpertMatrices + i]});
    }
    const auto scales = std::span(payload).subspan(offsets[kExpertMatrices]);
    if (damage) damage(Encoding::kMxfp4, scales);
    const std::vector<std::byte> packed = PackScales(scales);
    payload.resize(offsets[kExpertMatrices]);
    payload.insert(payload.end(), packed.begin(), packed.end());
    experts_.push_back({Append(payload), layout, packed.size()});
  }

  Checkpoint checkpoint_;
  std::shared_ptr<const Locator> original_;
  fs::path path_;
  std::string contents_;
  std::map<TensorId, std::vector<StoredRows>> matrices_;
  std::vector<StoredWeights> experts_;
};

class SpineForms : public BackendTest {
 protected:
  void UsePackedSource(const PackedLocator::Damage& damage = {}) {
    packed = std::make_shared<PackedLocator>(checkpoint, folder / "packed.bin", damage);
  }

  std::unique_ptr<LoadedModel> Load(SpineForm form, std::optional<double> share = {}) const {
    const auto use_packed = [&](Catalog& catalog) {
      if (!packed) return;
      catalog.table.files.push_back({packed->path()});
      catalog.locator = packed;
    };
    return LoadTestModel(GetParam(), checkpoint,
                         {.weights = {.spine_piece_bytes = kPieceBytes, .spine = form},
                          .spine_share = share,
                          .rows = 2,
                          .context = tokens.size(),
                          .edit_catalog = use_packed});
  }

  std::vector<float> Logits(LoadedModel& model) const { return RunInPieces(model, tokens, 2); }

  void ExpectAtEveryBudget(SpineForm form, const std::vector<float>& expected) const {
    for (const std::optional<double> share : kShares) {
      EXPECT_TRUE(SameBytes(Logits(*Load(form, share)), expected))
          << "form " << static_cast<int>(form) << ", share " << share.value_or(INFINITY)
          << (packed ? ", stored packed" : "");
    }
  }

  // Of a matrix that is not cut, as a pass finds it in the back end's memory.
  static MatrixShape ShapeOfLastRouter(LoadedModel& model) {
    MatrixShape shape;
    SequenceState state = model.NewSequence();
    const TensorId router = {model.config().layers() - 1, Role::kRouter};
    model.model().Run({.segments = {SegmentOf(state, RandomTokens(1, 1))},
                       .on_progress = [&](size_t layer, double /*share*/) {
                         if (layer == 0) shape = model.weights().spine().Peek(router).value().shape;
                       }});
    return shape;
  }

  TempFolder folder;
  fs::path checkpoint = GoldenPath("tiny-k3");
  std::shared_ptr<const PackedLocator> packed;
  std::vector<TokenId> tokens = RandomTokens(6, 21);
};

TEST_P(SpineForms, ExactAndBf16GiveTheSameBytesAtEveryBudget) {
  const std::vector<float> expected = Logits(*Load(SpineForm::kBf16));
  ExpectAtEveryBudget(SpineForm::kExact, expected);
  UsePackedSource();
  ExpectAtEveryBudget(SpineForm::kExact, expected);
  ExpectAtEveryBudget(SpineForm::kBf16, expected);
}

TEST_P(SpineForms, Int8GivesOtherBytesButTheSameAtEveryBudget) {
  const std::vector<float> expected = Logits(*Load(SpineForm::kInt8));
  EXPECT_FALSE(SameBytes(expected, Logits(*Load(SpineForm::kBf16))));
  ExpectAtEveryBudget(SpineForm::kInt8, expected);
  UsePackedSource();
  ExpectAtEveryBudget(SpineForm::kInt8, expected);
}

TEST_P(SpineForms, Int8LosesNothingOfWeightsThatItCanHold) {
  checkpoint = folder / "whole-steps";
  CopyEdited(GoldenPath("tiny-k3"), checkpoint, [](TensorId, std::span<uint16_t> row) {
    uint16_t& largest = *std::ranges::max_element(row, {}, [](int bits) { return bits & 0x7FFF; });
    const float step = std::ldexp(1.0f, std::ilogb(Bf16ToFloat(largest)) - 6);
    for (uint16_t& bits : row) {
      bits = FloatToBf16(std::trunc(Bf16ToFloat(bits) / step) * step);
    }
    largest = FloatToBf16(127 * step);
  });
  EXPECT_TRUE(Within(Logits(*Load(SpineForm::kInt8)), Logits(*Load(SpineForm::kBf16)), 1e-3));
}

TEST_P(SpineForms, EachFormIsKeptInItsEncodingAndNotReadAgain) {
  for (const bool is_stored_packed : {false, true}) {
    if (is_stored_packed) UsePackedSource();
    size_t last_bytes = SIZE_MAX;
    for (const auto& [form, encoding] : {std::pair(SpineForm::kBf16, Encoding::kBf16),
                                         {SpineForm::kExact, Encoding::kPacked},
                                         {SpineForm::kInt8, Encoding::kInt8}}) {
      const auto model = Load(form);
      const Spine& spine = model->weights().spine();
      Logits(*model);
      const uint64_t bytes_read = spine.bytes_read();
      EXPECT_EQ(ShapeOfLastRouter(*model).encoding, encoding);
      EXPECT_EQ(spine.bytes_read(), bytes_read);
      EXPECT_LT(spine.HeldBytes(0), last_bytes);
      last_bytes = spine.HeldBytes(0);
    }
  }
}

// A zero among ordinary weights is an escape.
TEST_P(SpineForms, MoreEscapesThanForecastGetMoreRoomOrStayBf16) {
  for (const double share_of_zeros : {0.01, 0.3}) {
    checkpoint = folder / std::to_string(share_of_zeros);
    RandomStream random(3, 0);
    CopyEdited(GoldenPath("tiny-k3"), checkpoint, [&](TensorId id, std::span<uint16_t> row) {
      if (id.layer % 2 != 0) return;
      for (uint16_t& bits : row) bits = random.NextUniform() < share_of_zeros ? 0 : bits;
    });
    ExpectAtEveryBudget(SpineForm::kExact, Logits(*Load(SpineForm::kBf16)));

    const auto model = Load(SpineForm::kExact);
    Logits(*model);
    const uint64_t bytes_read = model->weights().spine().bytes_read();
    const MatrixShape router = ShapeOfLastRouter(*model);
    EXPECT_EQ(model->weights().spine().bytes_read(), bytes_read);
    EXPECT_EQ(router.encoding, share_of_zeros < 0.1 ? Encoding::kPacked : Encoding::kBf16);
    if (router.encoding != Encoding::kPacked) continue;
    EXPECT_GT(router.escapes, TypicalPackedShape(router.rows, router.cols, Role::kRouter).escapes);
  }
}

TEST_P(SpineForms, BadSideDataIsRefusedBeforeUse) {
  UsePackedSource([](Encoding encoding, std::span<std::byte> side_data) {
    if (encoding == Encoding::kPacked) side_data[4] = std::byte{kHighestPackedBase + 1};
  });
  EXPECT_TRUE(FailsWith(ErrorKind::kCorrupt, {"packed matrix", "doctor --repair"},
                        [&] { Logits(*Load(SpineForm::kExact)); }));
  UsePackedSource([](Encoding encoding, std::span<std::byte> side_data) {
    if (encoding == Encoding::kMxfp4) side_data.back() = std::byte{255};
  });
  EXPECT_TRUE(FailsWith(ErrorKind::kCorrupt, {"packed.bin", "NaN"},
                        [&] { Logits(*Load(SpineForm::kExact)); }));
}

RUN_ON_EVERY_BACKEND(SpineForms);

}  // namespace
}  // namespace deltafin
