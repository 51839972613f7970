#include <set>
#include <tuple>

#include "model/test_model.h"
#include "support/errors.h"
#include "support/faulty_disk.h"
#include "support/files.h"

namespace deltafin {
namespace {

// The miniature is trained, so one layer does foretell the next.
class Prefetch : public BackendTest {
 protected:
  std::unique_ptr<LoadedModel> Load(size_t cache_bytes) {
    return LoadTestModel(GetParam(), MiniPath(""),
                         {.weights = {.expert_cache_bytes = cache_bytes},
                          .wrap_disk = [&](std::unique_ptr<io::Disk> disk) {
                            return MakeFaultyDisk(std::move(disk), faults);
                          }});
  }
  // One pass of many rows makes no guesses.
  std::vector<float> Expected() {
    const auto model = Load(0);
    std::vector<float> logits = RunInPieces(*model, tokens, tokens.size());
    EXPECT_EQ(model->weights().experts().counts().prefetches, 0);
    return logits;
  }

  DiskFaults faults = {.seed = 3};
  const std::vector<TokenId> tokens = RandomTokens(12, 21);
};

TEST_P(Prefetch, GuessesAreUsedAndChangeNoLogit) {
  const std::vector<float> expected = Expected();
  faults.short_read_rate = 0.1;
  faults.late_read_rate = 0.05;
  for (const auto& [cache_bytes, rows] : {std::pair{size_t{0}, 1}, {kMiB, 1}, {kMiB, 3}}) {
    const auto model = Load(cache_bytes);
    EXPECT_TRUE(SameBytes(RunInPieces(*model, tokens, rows), expected));
    const ExpertCounts& counts = model->weights().experts().counts();
    EXPECT_GT(counts.prefetches_used, 0);
    EXPECT_GE(counts.reads + counts.hits, counts.uses);
    EXPECT_LE(counts.reads + counts.hits, counts.uses + counts.prefetches - counts.prefetches_used);
  }
}

TEST_P(Prefetch, NoExpertIsReadTwiceInAPass) {
  const auto model = Load(0);
  SequenceState state = model->NewSequence();
  for (const TokenId& token : tokens) {
    faults.reads.clear();
    RunRows(*model, state, {&token, 1});
    // Experts are so small here that they share blocks, but no two have the same read.
    std::multiset<std::tuple<size_t, uint64_t, size_t>> reads;
    for (const io::Extent& read : faults.reads) reads.emplace(read.file, read.offset, read.bytes);
    for (const auto& read : reads) EXPECT_EQ(reads.count(read), 1);
  }
  EXPECT_GT(model->weights().experts().counts().prefetches_used, 0);
}

TEST_P(Prefetch, APassCancelledWithGuessesInFlightLeavesNoTrace) {
  const std::vector<float> expected = Expected();
  const auto model = Load(kMiB);
  RunInPieces(*model, tokens, 1);
  const ExpertCounts& counts = model->weights().experts().counts();
  const uint64_t prefetches_before = counts.prefetches;
  faults.late_read_rate = 1;
  for (size_t last_layer = 2; last_layer < model->config().layers(); ++last_layer) {
    SequenceState state = model->NewSequence();
    Cancellation cancellation;
    const PassRequest request = {.segments = {SegmentOf(state, std::span(tokens).first(1))},
                                 .cancellation = &cancellation,
                                 .on_progress = [&](size_t layer, double /*share*/) {
                                   if (layer == last_layer) cancellation.Request();
                                 }};
    EXPECT_TRUE(FailsWith(ErrorKind::kCancelled, {}, [&] { model->model().Run(request); }));
  }
  EXPECT_GT(counts.prefetches, prefetches_before);
  faults.late_read_rate = 0;
  EXPECT_TRUE(SameBytes(RunInPieces(*model, tokens, 1), expected));
}

RUN_ON_EVERY_BACKEND(Prefetch);

}  // namespace
}  // namespace deltafin
