#include "install/test_store.h"
#include "model/test_model.h"
#include "open/open_model.h"
#include "support/errors.h"
#include "support/faulty_disk.h"

namespace deltafin {
namespace {

class FromStore : public BackendTest {
 protected:
  std::vector<float> Logits(const std::filesystem::path& model,
                            const TestModelOptions& options = {}) const {
    return RunInPieces(*LoadTestModel(GetParam(), model, options), tokens, kRows);
  }

  // Nothing is kept, so every pass reads everything again.
  std::vector<float> StreamedLogits(const install::TestStore& store, DiskFaults& faults) const {
    return Logits(store.path(), {.weights = {.expert_cache_bytes = 0, .spine = SpineForm::kExact},
                                 .spine_share = 0,
                                 .rows = kRows,
                                 .wrap_disk = [&](std::unique_ptr<io::Disk> disk) {
                                   return MakeFaultyDisk(std::move(disk), faults);
                                 }});
  }

  static constexpr size_t kRows = 3;
  const std::vector<TokenId> tokens = RandomTokens(6, 1);
  const std::filesystem::path tiny = GoldenPath("tiny-k3");
};

TEST_P(FromStore, EveryLayoutGivesTheCheckpointsBytes) {
  const std::vector<std::pair<std::vector<double>, double>> layouts = {
      {{13.6, 7.1, 7.1, 5.7}, 0}, {{1, 0, 9}, 0.3}, {{0, 2, 1}, 1}, {{1}, 0}};
  for (const char* name : {"tiny-k3", "tiny-linear"}) {
    const std::vector<float> expected = Logits(GoldenPath(name));
    install::TestStore store(GoldenPath(name), layouts[0].first);
    for (const auto& [gb_s, copies] : layouts) {
      SCOPED_TRACE(testing::Message() << name << testing::PrintToString(gb_s) << copies);
      store.Place(gb_s, copies);
      EXPECT_TRUE(
          SameBytes(Logits(store.path(), {.weights = {.spine = SpineForm::kExact}}), expected));
      EXPECT_TRUE(
          SameBytes(Logits(store.path(), {.weights = {.spine = SpineForm::kBf16}}), expected));
      DiskFaults none;
      EXPECT_TRUE(SameBytes(StreamedLogits(store, none), expected));
    }
  }
}

TEST_P(FromStore, PassingFaultsChangeNothing) {
  const std::vector<float> expected = Logits(tiny);
  const install::TestStore store(tiny, {2, 1, 1});
  for (uint64_t seed = 0; seed < 3; ++seed) {
    DiskFaults faults = {.seed = seed,
                         .short_read_rate = 0.2,
                         .late_read_rate = 0.02,
                         .failed_read_rate = 0.02,
                         .flipped_bit_rate = 0.02,
                         .zeroed_read_rate = 0.02,
                         .most_spoiled_reads_per_place = 2};
    EXPECT_TRUE(SameBytes(StreamedLogits(store, faults), expected)) << "seed " << seed;
    EXPECT_GT(faults.spoiled_reads, 0);
  }
}

TEST_P(FromStore, AMirrorStandsInForADriveThatLiesOrVanishes) {
  const std::vector<float> expected = Logits(tiny);
  const install::TestStore store(tiny, {1, 1}, 1);
  DiskFaults lying = {.flipped_bit_rate = 0.5, .zeroed_read_rate = 0.5};
  DiskFaults vanishing = {.reads_until_failure = 20};
  for (DiskFaults* faults : {&lying, &vanishing}) {
    faults->ConfineTo(OpenModel(store.path()).table, 0);
    EXPECT_TRUE(SameBytes(StreamedLogits(store, *faults), expected));
  }
  EXPECT_GT(lying.spoiled_reads, 0);
  EXPECT_LE(vanishing.reads_until_failure, 0);
}

TEST_P(FromStore, WithNoCopyLeftTheErrorNamesDriveFileAndRemedy) {
  const install::TestStore store(tiny, {1, 1});
  const io::FileTable table = OpenModel(store.path()).table;
  DiskFaults flipping = {.flipped_bit_rate = 1};
  DiskFaults vanishing = {.reads_until_failure = 200};
  for (DiskFaults* faults : {&flipping, &vanishing}) {
    faults->ConfineTo(table, 1);
    const ErrorKind kind = faults == &flipping ? ErrorKind::kCorrupt : ErrorKind::kIo;
    EXPECT_TRUE(FailsWith(kind, {table.drives[1].string(), ".dat", "doctor --repair"},
                          [&] { StreamedLogits(store, *faults); }));
  }
}

TEST_P(FromStore, ARunningModelOutlivesAReplacement) {
  install::TestStore store(tiny, {1, 1});
  const auto model =
      LoadTestModel(GetParam(), store.path(), {.weights = {.expert_cache_bytes = 0}});
  store.Place({0, 0, 1}, 0);
  EXPECT_TRUE(SameBytes(RunInPieces(*model, tokens, kRows), Logits(tiny)));
}

RUN_ON_EVERY_BACKEND(FromStore);

}  // namespace
}  // namespace deltafin
