// What the format allows, beyond what setup writes.

#include <fstream>

#include "install/doctor/store_doctor.h"
#include "install/exporter.h"
#include "install/records.h"
#include "install/setup/inventory.h"
#include "install/store_contents.h"
#include "install/test_store.h"
#include "open/open_model.h"
#include "support/errors.h"

namespace deltafin::install {
namespace {

class StoreFormat : public testing::Test {
 protected:
  // The last layer, whose last items are the last experts.
  static const store::Group& LastLayer(const store::Store& store) {
    return store.groups[store.groups.size() - 2];
  }

  store::Item ExpertFromEnd(size_t back) const {
    const store::GroupIndex& index = LastLayer(opened).index;
    return index.At(index.size() - 1 - back);
  }
  std::string RecordOfLastExpert(const store::Item& item) const {
    return store::EncodeItemRecord(LastLayer(opened).index.size() - 1, item);
  }
  void Append(const std::string& bytes) const {
    std::ofstream(store::IndexPath(store.path(), LastLayer(opened).name()), std::ios::app) << bytes;
  }
  StoreContents ContentsNow() const { return CountContents(store::Store::Open(store.path())); }

  TestStore store{GoldenPath("tiny-k3"), {2, 1}};
  store::Store opened = store::Store::Open(store.path());
};

TEST_F(StoreFormat, AnExpertIsEvictedAndAddedByAppending) {
  const store::Item expert = ExpertFromEnd(0);
  const Catalog before = OpenModel(store.path());
  store::Item changed = expert;
  changed.state = store::Item::State::kAbsent;
  changed.stripes.clear();
  Append(RecordOfLastExpert(changed));
  EXPECT_FALSE(before.LocateExpert(expert.first).reads.empty());
  EXPECT_TRUE(FailsWith(ErrorKind::kNotFound, {"does not hold expert"},
                        [&] { OpenModel(store.path()).LocateExpert(expert.first); }));
  WorkerPool workers({});
  const TempFolder out;
  EXPECT_TRUE(FailsWith(ErrorKind::kNotFound, {"does not hold all of"}, [&] {
    ExportModel(store::Store::Open(store.path()), out.path(), workers);
  }));

  changed = expert;
  changed.state = store::Item::State::kUnverified;
  Append(RecordOfLastExpert(changed));
  EXPECT_EQ(ContentsNow().absent_experts, 0);
  EXPECT_EQ(ContentsNow().unverified_experts, 1);
  EXPECT_FALSE(OpenModel(store.path()).LocateExpert(expert.first).reads.empty());
}

TEST_F(StoreFormat, AnAppendTakesEffectWithItsLastByte) {
  store::Item changed = ExpertFromEnd(0);
  changed.state = store::Item::State::kUnverified;
  for (const char byte : RecordOfLastExpert(changed)) {
    ASSERT_EQ(ContentsNow().unverified_experts, 0);
    Append({byte});
  }
  EXPECT_EQ(ContentsNow().unverified_experts, 1);
}

TEST_F(StoreFormat, ReplacingTakesAnAbsentExpertFromTheSource) {
  store::Item changed = ExpertFromEnd(0);
  changed.state = store::Item::State::kAbsent;
  changed.stripes.clear();
  Append(RecordOfLastExpert(changed));
  EXPECT_EQ(ContentsNow().absent_experts, 1);
  store.Place({1, 0, 1}, 0);
  EXPECT_EQ(ContentsNow().absent_experts, 0);
  EXPECT_TRUE(ExamineStore({store.path()}).problems.empty());
}

TEST_F(StoreFormat, ItemsMayShareStripes) {
  const store::Item other = ExpertFromEnd(1);
  store::Item alias = other;
  alias.first = ExpertFromEnd(0).first;
  Append(RecordOfLastExpert(alias));
  const Catalog catalog = OpenModel(store.path());
  EXPECT_EQ(catalog.LocateExpert(alias.first).reads[0].from.offset,
            catalog.LocateExpert(other.first).reads[0].from.offset);
}

TEST_F(StoreFormat, ACompanionModelAndAHostsShareSurviveReplacing) {
  const Inventory companion = TakeInventory(GoldenPath("tiny-linear"), "drafter");
  opened.manifest.models.push_back(companion.model);
  opened.manifest.share = ExpertShare::Parse("2/3");
  for (size_t i = 0; i < companion.groups.size(); ++i) {
    const store::IndexHeader header = {
        opened.manifest.id, store::GroupName(companion.model, companion.model.groups[i])};
    Save(ListIndexRecords(opened, {1, store::GroupIndex(header, companion.groups[i])}));
  }
  Save(ListManifestRecords(opened));
  store.Place({1, 0, 3}, 0);
  ExamineStore({.store = store.path(), .repair = true});  // Makes the plain copies.

  EXPECT_TRUE(ExamineStore({store.path()}).problems.empty());
  const store::Store placed = store::Store::Open(store.path());
  EXPECT_EQ(placed.manifest.share.ToString(), "2/3");
  EXPECT_EQ(store::MakeCatalog(placed, 1).expert_encoding, Encoding::kBf16);
  EXPECT_EQ(OpenModel(store.path()).expert_encoding, Encoding::kMxfp4);
}

TEST_F(StoreFormat, AnyFlippedBitInAnIndexIsFound) {
  const TempFolder folder;
  const std::string sound = opened.groups.back().index.file_bytes();
  for (size_t byte = 0; byte < sound.size(); ++byte) {
    std::string damaged = sound;
    damaged[byte] = static_cast<char>(damaged[byte] ^ (1 << byte % 8));
    Spit(folder / "index", damaged);
    ASSERT_TRUE(FailsWith(ErrorKind::kCorrupt, {"is damaged"},
                          [&] { store::GroupIndex::Read(folder / "index"); }));
  }
}

class CodedStoreFormat : public testing::Test {
 protected:
  TestStore store{MiniPath(""), {2, 1}, 0, ExpertChoice::kCoded};
};

TEST_F(CodedStoreFormat, ARunNeedsNoFileThatHoldsOnlySigns) {
  store::Store opened = store::Store::Open(store.path());
  store::Group& group = opened.groups[opened.groups.size() - 2];
  store::IndexHeader header = group.index.header();
  header.files.push_back({header.files[0].drive_id, "lost.dat"});
  std::vector<store::Item> items = group.index.Items();
  const auto lose = [&](store::Stripe& stripe) {
    stripe.places = {{header.files.size() - 1, 0}};
    group.index = store::GroupIndex(header, items);
    Save(ListIndexRecords(opened, group));
  };
  lose(items.back().stripes.back());
  EXPECT_GT(OpenModel(store.path()).LocateExpert(items.back().first).layout.coded_bytes, 0);
  lose(items.back().stripes.front());
  EXPECT_TRUE(FailsWith(ErrorKind::kCorrupt, {"lost.dat"}, [&] { OpenModel(store.path()); }));
}

TEST_F(CodedStoreFormat, TheUsualExpertFitsAllButAFew) {
  const Catalog catalog = OpenModel(store.path());
  const StoredWeights usual = catalog.UsualExpert();
  size_t larger = 0;
  size_t largest_bytes = 0;
  for (size_t number = 0; number < catalog.expert_count(); ++number) {
    const WeightLayout layout = catalog.LocateExpert(number).layout;
    larger += layout.coded_bytes > usual.layout.coded_bytes ? 1 : 0;
    largest_bytes = std::max(largest_bytes, layout.bytes);
  }
  EXPECT_TRUE(usual.reads.empty());
  EXPECT_GT(larger, 0);
  EXPECT_LE(larger, catalog.expert_count() / 200);
  EXPECT_EQ(catalog.LargestExpertBytes(), largest_bytes);
}

}  // namespace
}  // namespace deltafin::install
