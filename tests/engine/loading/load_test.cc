#include "engine/loading/load.h"

#include <gmock/gmock.h>

#include <array>

#include "base/fail.h"
#include "measure/synth/synth.h"
#include "open/nominal_catalog.h"
#include "runtime/loaded_model.h"
#include "support/errors.h"

namespace deltafin {
namespace {

using testing::HasSubstr;
using testing::MatchesRegex;

constexpr size_t kAskedBytes = 1'500'000'000;
constexpr size_t kCapBytes = 1'200'000'000;

// The CPU, posing as a Mac's GPU that caps the budget. The model has K3's widths, and no weights.
class CappedGpu : public testing::Test {
 protected:
  void SetUp() override {
    budgets.clear();
    cap_bytes = kCapBytes;
    is_broken = false;
  }

  // Returns the RAM budget, and notes what was said.
  size_t Load() {
    testing::internal::CaptureStderr();
    const size_t bytes = LoadModel(catalog, options)->backend().ram().budget_bytes();
    said = testing::internal::GetCapturedStderr();
    return bytes;
  }

  static std::unique_ptr<Backend> Make(const Device& /*device*/, const BackendOptions& options) {
    MemoryPool& ram = options.memory->ram();
    budgets.push_back(ram.budget_bytes());
    // The self-test has no budget, and passes.
    if (budgets.back() == SIZE_MAX) {
      ram.CapBudget(kCapBytes, "it says so");
      return MakeBackend(Device::Cpu(), options);
    }
    ram.CapBudget(cap_bytes, "it says so");
    if (is_broken) Fail(ErrorKind::kDevice, "it is broken");
    return MakeBackend(Device::Cpu(), options);
  }

  static inline std::vector<size_t> budgets;  // Of each back end that was made.
  static inline size_t cap_bytes = 0;
  static inline bool is_broken = false;
  static constexpr Driver kDriver = {
      .name = "posing",
      .title = "Posing",
      .is_gpu = true,
      .why_unavailable = [](int /*number*/) { return std::optional<std::string>(); },
      .make = Make,
      .list = [] { return std::vector<GpuInfo>{{"posing"}}; },
      .is_taken_untimed = true};
  static constexpr std::array kDrivers = {&kDriver};

  Catalog catalog = MakeNominalCatalog(
      measure::SyntheticK3Config({.layers = 2, .experts = 16, .vocab = 1024}), "K3");
  EngineOptions options = {.gpu_drivers = kDrivers, .threads = 1, .ram_bytes = kAskedBytes};
  std::string said;
};

TEST_F(CappedGpu, AutoTakesItUntimedAndSaysOnceThatItGivesLessThanWasAsked) {
  RunSelfTest({&kDriver});
  budgets.clear();
  EXPECT_EQ(Load(), kCapBytes);
  EXPECT_THAT(budgets, testing::ElementsAre(kAskedBytes));
  EXPECT_THAT(said, MatchesRegex("[^\n]*--ram 1.50? GB[^\n]*using 1.20? GB, because it says so\n"));

  options.ram_bytes = size_t{1} << 60;  // More than the machine has, too.
  EXPECT_EQ(Load(), kCapBytes);
  EXPECT_THAT(said, MatchesRegex("[^\n]*because it says so\n"));

  options.ram_bytes.reset();
  EXPECT_EQ(Load(), kCapBytes);
  EXPECT_EQ(said, "");
}

TEST_F(CappedGpu, IfItFailsOrAllowsTooLittleAutoGivesTheCpuTheWholeBudget) {
  is_broken = true;
  EXPECT_EQ(Load(), kAskedBytes);
  EXPECT_THAT(said, MatchesRegex("[^\n]*not using the GPU: it is broken\n"));

  is_broken = false;
  cap_bytes = kMiB;
  EXPECT_EQ(Load(), kAskedBytes);
  EXPECT_THAT(said, MatchesRegex("[^\n]*not using the GPU: [^\n]*because it says so\n"));

  options.device = {&kDriver};
  EXPECT_TRUE(FailsWith(ErrorKind::kOutOfMemory, {"because it says so"},
                        [&] { LoadModel(catalog, options); }));
}

TEST_F(CappedGpu, RanksOnItAskOnlyForTheirShareOfTheCap) {
  options.device = {&kDriver};
  options.ranks_on_gpu = 2;
  EXPECT_EQ(Load(), kCapBytes / 2);
  EXPECT_EQ(budgets.back(), kCapBytes / 2);
  EXPECT_THAT(said, HasSubstr("2 ranks share 1.2"));
}

TEST_F(CappedGpu, TheCallerIsToldTheCappedBudget) {
  size_t told_bytes = 0;
  options.caller_bytes = [&](size_t ram_bytes) { return (told_bytes = ram_bytes) / 100; };
  Load();
  EXPECT_EQ(told_bytes, kCapBytes);
}

}  // namespace
}  // namespace deltafin
