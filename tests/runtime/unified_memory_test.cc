#include <gmock/gmock.h>

#include "base/error.h"
#include "base/sizes.h"
#include "compute/emulated/emulated_device.h"
#include "model/test_model.h"
#include "open/open_model.h"
#include "support/files.h"

namespace deltafin {
namespace {

constexpr size_t kTokens = 10;

std::unique_ptr<LoadedModel> LoadUnified(size_t ram_bytes, size_t vram_bytes = 0) {
  Catalog catalog = OpenModel(GoldenPath("tiny-k3"));
  std::unique_ptr<Backend> backend = MakeUnifiedDevice(
      {.ram_bytes = SIZE_MAX, .vram_bytes = vram_bytes, .widest_row = catalog.config.WidestRow()});
  std::unique_ptr<io::Disk> disk = io::OpenUncached(catalog.table);
  return std::make_unique<LoadedModel>(std::move(catalog), std::move(disk), std::move(backend),
                                       LoadOptions{.ram_bytes = ram_bytes, .context = kTokens});
}

// What a refusal says to raise --ram to.
size_t AdvisedRamBytes(size_t ram_bytes, size_t vram_bytes) {
  try {
    LoadUnified(ram_bytes, vram_bytes);
  } catch (const Error& error) {
    const std::string message = error.what();
    const std::string advice = "raise --ram to at least ";
    EXPECT_THAT(message, testing::HasSubstr(advice));
    return ParseBytes(message.substr(message.find(advice) + advice.size()));
  }
  ADD_FAILURE() << "the budget was accepted";
  return 0;
}

TEST(UnifiedMemory, KeepsBothTiersWithinOneBudgetAndGivesTheSameBits) {
  const std::vector<TokenId> tokens = RandomTokens(kTokens, 1);
  const std::vector<float> expected =
      RunInPieces(*LoadTestModel(EmulatedBackend(), GoldenPath("tiny-k3")), tokens, 1);
  const size_t least_bytes = AdvisedRamBytes(1, 0);
  for (const size_t ram_bytes : {least_bytes, least_bytes + 4 * kMiB, least_bytes + 64 * kMiB}) {
    SCOPED_TRACE(ram_bytes);
    const auto model = LoadUnified(ram_bytes);
    const MemoryPool& device = model->backend().memory();
    const MemoryPool& host = model->backend().host_memory();
    EXPECT_EQ(host.budget_bytes(), ram_bytes);
    EXPECT_GT(host.used_bytes(), device.budget_bytes());
    EXPECT_GE(device.budget_bytes(), (ram_bytes - least_bytes) / 8 * 7);
    EXPECT_TRUE(SameBytes(RunInPieces(*model, tokens, 1), expected));
    EXPECT_LE(host.peak_bytes(), ram_bytes);
  }
}

TEST(UnifiedMemory, TakesAGivenGpuBudgetOutOfTheTotal) {
  constexpr size_t kVramBytes = 100 * kMiB;
  const size_t ram_bytes = AdvisedRamBytes(kVramBytes, kVramBytes);
  EXPECT_GT(ram_bytes, kVramBytes);
  EXPECT_EQ(LoadUnified(ram_bytes, kVramBytes)->backend().memory().budget_bytes(), kVramBytes);
}

}  // namespace
}  // namespace deltafin
