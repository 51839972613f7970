// Coded experts on their way through the loader and the caches.

#include <algorithm>
#include <cstring>

#include "format/checkpoint/checkpoint.h"
#include "model/teams.h"
#include "open/open_model.h"
#include "store/layout/item_reads.h"
#include "support/errors.h"
#include "support/files.h"
#include "support/plain_experts.h"

namespace deltafin {
namespace {

// Serves a checkpoint's experts from one file, each in the form that a test names.
class MixedLocator final : public Locator {
 public:
  // An outsize expert is coded, but needs a larger buffer than the usual one.
  enum class Form { kCoded, kPlain, kOutsize, kMalformed };

  MixedLocator(const std::filesystem::path& folder, std::filesystem::path file)
      : checkpoint_(ReadCheckpoint(folder)),
        original_(OpenCheckpoint(folder).locator),
        path_(std::move(file)) {
    for (size_t number = 0; number < checkpoint_.config.expert_count(); ++number) {
      Bytes plain;
      for (const io::Extent& extent : checkpoint_.ExpertExtents(number))
        std::ranges::copy(ReadExtent(checkpoint_.table, extent), std::back_inserter(plain));
      plain_.push_back(Append(plain, 0));
      const Bytes coded = EncodeAtAnySize(plain).coded;
      coded_.push_back(Append(coded, coded.size()));
      usual_ = std::ranges::max(usual_, coded_.back(), {}, &StoredWeights::stored_bytes);
    }
    Spit(path_, contents_);
  }

  const std::filesystem::path& path() const { return path_; }

  std::vector<StoredRows> LocateMatrix(const TensorSpec& matrix, size_t bytes) const override {
    return original_->LocateMatrix(matrix, bytes);
  }
  StoredValues LocateValues(TensorId id, size_t first, size_t count) const override {
    return original_->LocateValues(id, first, count);
  }
  StoredWeights LocateExpert(size_t number) const override {
    const Form form = form_of(number);
    StoredWeights expert = (form == Form::kPlain ? plain_ : coded_)[number];
    if (form == Form::kOutsize) expert.layout.bytes = LargestExpertBytes();
    if (form == Form::kMalformed) expert.layout.coded_bytes -= 4;
    return expert;
  }
  size_t LargestExpertBytes() const override { return plain_[0].layout.bytes + io::kBlockBytes; }
  StoredWeights UsualExpert() const override { return is_usually_coded ? usual_ : plain_[0]; }

  std::function<Form(size_t number)> form_of = [](size_t) { return Form::kCoded; };
  bool is_usually_coded = true;

 private:
  StoredWeights Append(const Bytes& bytes, size_t coded_bytes) {
    const io::Extent extent = {checkpoint_.table.files.size(), contents_.size(), bytes.size()};
    contents_.append(reinterpret_cast<const char*>(bytes.data()), bytes.size());
    contents_.resize(RoundUp(contents_.size(), io::kBlockBytes));
    return {{{extent}},
            {store::LayOutExpert(checkpoint_.config, Encoding::kMxfp4).matrices,
             contents_.size() - extent.offset, coded_bytes}};
  }

  Checkpoint checkpoint_;
  std::shared_ptr<const Locator> original_;
  std::filesystem::path path_;
  std::string contents_;
  std::vector<StoredWeights> plain_, coded_;
  StoredWeights usual_;
};

class CodedInCaches : public TeamTest {
 protected:
  using Form = MixedLocator::Form;

  std::unique_ptr<LoadedModel> Load(const TestBackend& backend,
                                    TestModelOptions options = {}) const {
    options.edit_catalog = [&](Catalog& catalog) {
      catalog.table.files.push_back({locator->path()});
      catalog.locator = locator;
    };
    return LoadTestModel(backend, tiny, options);
  }
  testing::AssertionResult GivesTheCheckpointsBytes(LoadedModel& model, size_t rows = 2) const {
    return SameBytes(RunInPieces(model, tokens, rows), expected);
  }

  const std::filesystem::path tiny = GoldenPath("tiny-k3");
  const std::vector<TokenId> tokens = RandomTokens(4, 1);
  const std::vector<float> expected =
      RunInPieces(*LoadTestModel(CpuTestBackend(), tiny), tokens, 4);
  TempFolder folder;
  std::shared_ptr<MixedLocator> locator = std::make_shared<MixedLocator>(tiny, folder / "experts");
};

TEST_P(CodedInCaches, AnyMixOfFormsGivesTheCheckpointsBytes) {
  locator->form_of = [](size_t number) { return static_cast<Form>(MixBits(number) % 3); };
  for (const bool is_usually_coded : {true, false}) {
    locator->is_usually_coded = is_usually_coded;
    EXPECT_TRUE(GivesTheCheckpointsBytes(*Load(GetParam(), {.spine_share = 0, .rows = 2})));
    const auto shared =
        Load(TwoCardsAndRam(), {.weights = AtRandom(1), .spine_share = 0.7, .rows = 2});
    EXPECT_TRUE(GivesTheCheckpointsBytes(*shared));
  }
}

TEST_P(CodedInCaches, ACachedExpertKeepsItsFormWhenTheDrivesChangeTheirs) {
  const auto model = Load(GetParam());
  EXPECT_TRUE(GivesTheCheckpointsBytes(*model, tokens.size()));
  const uint64_t hits = model->weights().experts().counts().hits;
  locator->form_of = [](size_t) { return Form::kPlain; };
  EXPECT_TRUE(GivesTheCheckpointsBytes(*model, tokens.size()));
  EXPECT_GT(model->weights().experts().counts().hits, hits);
}

TEST_P(CodedInCaches, OnlyExpertsOfTheUsualSizeAreCached) {
  for (const Form form : {Form::kCoded, Form::kPlain, Form::kOutsize}) {
    locator->form_of = [&](size_t) { return form; };
    const auto model = Load(GetParam());
    EXPECT_TRUE(GivesTheCheckpointsBytes(*model, tokens.size()));
    EXPECT_EQ(model->weights().CachedExpertBytes(0) > 0, form == Form::kCoded);
  }
}

TEST_P(CodedInCaches, AMalformedExpertIsAnError) {
  locator->form_of = [](size_t) { return Form::kMalformed; };
  const auto model = Load(GetParam());
  EXPECT_TRUE(FailsWith(ErrorKind::kCorrupt, {"coded expert", "doctor"},
                        [&] { RunInPieces(*model, tokens, 1); }));
}

RUN_ON_EVERY_BACKEND(CodedInCaches);

}  // namespace
}  // namespace deltafin
