#include <gmock/gmock.h>

#include "compute/emulated/emulated_device.h"
#include "engine/recording.h"
#include "support/scripted_pressure.h"

namespace deltafin {
namespace {

class Pressure : public BackendTest {
 protected:
  TestEngine Start(const TestModelOptions& options = {}) {
    std::unique_ptr<LoadedModel> model = LoadEndless(GetParam(), options);
    model->weights().balloon().Watch(system.source());
    return TestEngine(std::move(model));
  }
  static EngineStats::Tier RamOf(const Engine& engine) { return engine.Stats().tiers.back(); }

  ScriptedPressure system;
};

TEST_P(Pressure, TakesExpertsAndThenTheSpineAndGivesThemBackWithTheSameBits) {
  const GenerateRequest request = {.prompt = RandomTokens(6, 1), .max_new = 3};
  TestEngine engine = Start({.spine_share = 1.5});
  const std::vector<float> expected = RunAndRecord(engine, request).logits;
  const auto run = [&] {
    EXPECT_TRUE(SameBytes(RunAndRecord(engine, request).logits, expected));
    return RamOf(engine);
  };
  const EngineStats::Tier full = run();
  ASSERT_GT(full.expert_bytes, 0);
  ASSERT_GT(full.spine_bytes, 0);

  testing::internal::CaptureStderr();
  system.BeShortOf(full.expert_bytes / 2);
  const EngineStats::Tier pressed = run();
  EXPECT_LE(pressed.expert_bytes, full.expert_bytes / 2);
  EXPECT_EQ(pressed.spine_bytes, full.spine_bytes);
  EXPECT_GE(pressed.withheld_bytes, full.expert_bytes / 2);
  EXPECT_EQ(pressed.other_bytes, full.other_bytes);

  system.BeShortOf(full.budget_bytes);
  engine.Generate({.prompt = {1}, .max_new = 1});
  const EngineStats::Tier bare = run();
  EXPECT_EQ(bare.expert_bytes + bare.spine_bytes, 0);

  for (size_t step = 0; step <= PressurePolicy::kStepsPerBudget; ++step) {
    system.HaveRoomMuchLater();
    engine.Generate({.prompt = {1}, .max_new = 1});
  }
  const EngineStats::Tier relieved = run();
  EXPECT_EQ(relieved.withheld_bytes, 0);
  EXPECT_EQ(relieved.spine_bytes, full.spine_bytes);
  EXPECT_GT(relieved.expert_bytes, pressed.expert_bytes);
  EXPECT_THAT(testing::internal::GetCapturedStderr(),
              testing::MatchesRegex("[^\n]*short of memory[^\n]*\n"));
}

TEST_P(Pressure, TakesNothingThatARequestNeeds) {
  const GenerateRequest request = {.prompt = RandomTokens(300, 2), .max_new = 2};
  const TestModelOptions tight = {.spine_share = 0.5, .rows = 100};
  TestEngine free(LoadEndless(GetParam(), tight));
  const Recording expected = RunAndRecord(free, request);

  TestEngine engine = Start(tight);
  system.BeShortOf(kGiB);
  engine.Generate({.prompt = {1}, .max_new = 1});
  const size_t withheld_bytes = RamOf(engine).withheld_bytes;
  const Recording pressed = RunAndRecord(engine, request);
  EXPECT_TRUE(SameBytes(pressed.logits, expected.logits));
  EXPECT_EQ(pressed.passes.back() - 1, expected.passes.back());

  engine.Generate({.prompt = {1}, .max_new = 1});
  EXPECT_EQ(RamOf(engine).withheld_bytes, withheld_bytes);
  EXPECT_EQ(RamOf(engine).spine_bytes, 0);
}

INSTANTIATE_TEST_SUITE_P(On, Pressure,
                         testing::Values(CpuTestBackend(),
                                         EmulatedBackend(EmulatedMemory::kShared)),
                         [](const auto& test) { return test.param.name; });

TEST(IdleEngine, GivesItsWeightsBack) {
  ScriptedPressure system;
  std::unique_ptr<LoadedModel> model = LoadEndless(EmulatedBackend(EmulatedMemory::kShared));
  model->weights().balloon().Watch(system.source());
  TestEngine engine(std::move(model));
  engine.Generate({.prompt = {1}, .max_new = 1});
  ASSERT_GT(engine.Stats().tiers[0].spine_bytes, 0);
  system.BeShortOf(kGiB);
  EXPECT_TRUE(Eventually([&] { return engine.Stats().tiers[0].spine_bytes == 0; }));
}

// Notes its ceiling, as an allocator of blocks would act on it.
class CeilingNoter final : public Allocator {
 public:
  explicit CeilingNoter(size_t& ceiling_bytes) : ceiling_bytes_(ceiling_bytes) {}
  std::byte* Allocate(size_t bytes) override { return pages_->Allocate(bytes); }
  void Free(std::byte* data, size_t bytes) override { pages_->Free(data, bytes); }
  size_t Footprint(size_t bytes) const override { return pages_->Footprint(bytes); }
  void SetCeiling(size_t bytes) noexcept override { ceiling_bytes_ = bytes; }

 private:
  size_t& ceiling_bytes_;
  std::unique_ptr<Allocator> pages_ = MakePageAllocator();
};

TEST(Balloon, LowersTheCeilingToWhatIsStillAllocated) {
  size_t ceiling_bytes = 0;
  ScriptedPressure system;
  const auto model = LoadEndless({"Noting", [&](const BackendOptions& options) {
                                    options.memory->ram().ReplaceAllocator(
                                        std::make_unique<CeilingNoter>(ceiling_bytes));
                                    return CpuTestBackend().make(options);
                                  }});
  RunInPieces(*model, RandomTokens(2, 1), 1);
  Balloon& balloon = model->weights().balloon();
  balloon.Watch(system.source());
  const size_t used_bytes = model->backend().ram().used_bytes();
  const size_t spine_bytes = model->weights().spine().HeldBytes(0);
  system.BeShortOf(kGiB);
  balloon.Adjust();
  EXPECT_LE(ceiling_bytes, used_bytes - spine_bytes);
}

TEST(Balloon, EmptiesRamBeforeVramThatIsPartOfIt) {
  ScriptedPressure system;
  const auto model =
      LoadEndless(EmulatedBackend(EmulatedMemory::kCarvedFromRam), {.spine_share = 0.7});
  Weights& weights = model->weights();
  RunInPieces(*model, RandomTokens(4, 1), 1);
  const size_t near_bytes = weights.spine().HeldBytes(0);
  const size_t far_bytes = weights.spine().HeldBytes(1) + weights.CachedExpertBytes(1);
  ASSERT_GT(far_bytes, 0);
  weights.balloon().Watch(system.source());
  system.BeShortOf(far_bytes);
  weights.balloon().Adjust();
  EXPECT_EQ(weights.spine().HeldBytes(1) + weights.CachedExpertBytes(1), 0);
  EXPECT_EQ(weights.spine().HeldBytes(0), near_bytes);
}

TEST(Balloon, LeavesACardsMemoryAloneButNotVramThatIsPartOfRam) {
  for (const EmulatedMemory memory : {EmulatedMemory::kOwn, EmulatedMemory::kCarvedFromRam}) {
    ScriptedPressure system;
    const auto model = LoadEndless(EmulatedBackend(memory));
    model->weights().balloon().Watch(system.source());
    const std::vector<TokenId> tokens = RandomTokens(2, 1);
    const std::vector<float> expected = RunInPieces(*model, tokens, 1);
    system.BeShortOf(kGiB);
    EXPECT_TRUE(SameBytes(RunInPieces(*model, tokens, 1), expected));
    EXPECT_EQ(model->weights().spine().HeldBytes(0) > 0, memory == EmulatedMemory::kOwn);
  }
}

}  // namespace
}  // namespace deltafin
