#include "plan/timing.h"

#include <cmath>

#include "compute/emulated/emulated_device.h"
#include "open/nominal_catalog.h"
#include "plan/projection.h"
#include "runtime/loaded_model.h"
#include "support/files.h"

namespace deltafin::plan {
namespace {

// The emulated card aborts if an operation is given memory that is not its own.
TEST(Timing, FindsEachRateOfACardAndItsPartnersAndDescribesTheirMemory) {
  const Catalog catalog = OpenNominalCatalog(GoldenPath("tiny-k31"));
  BackendOptions options = {.memory = std::make_shared<Memory>(512 * kMiB),
                            .vram_bytes = 64 * kMiB,
                            .widest_row = catalog.config.WidestRow()};
  const std::unique_ptr<Backend> card = EmulatedBackend(EmulatedMemory::kOwn).make(options);
  options.vram_bytes = 32 * kMiB;
  card->AddPartner(EmulatedBackend(EmulatedMemory::kOwn).make(options));
  card->AddPartner(CpuTestBackend().make(options));

  Machine machine = TimeMachine(
      *card, catalog, {.spine = SpineForm::kBf16, .room_bytes = kGiB, .times_decoding = true});
  ASSERT_EQ(machine.processors.size(), 3);
  for (const Processor& processor : machine.processors) {
    EXPECT_EQ(processor.has_vram(), &processor != &machine.processors.back());
    EXPECT_EQ(std::isfinite(processor.speeds.upload_bytes_s), processor.has_vram());
    EXPECT_TRUE(std::isfinite(processor.speeds.attention_macs_s));
    EXPECT_GT(processor.speeds.indexer_macs_s, 0);
    const ByRowCount& plain = processor.speeds.products.at(Encoding::kMxfp4);
    const ByRowCount coded = processor.speeds.coded_experts.value_or(ByRowCount());
    EXPECT_GT(coded.front(), 0.8 * plain.front());
    EXPECT_GE(coded.back(), plain.back());
    for (const Encoding encoding : {Encoding::kBf16, Encoding::kMxfp4}) {
      for (const double seconds : processor.speeds.products.at(encoding)) EXPECT_GT(seconds, 0);
    }
  }
  EXPECT_TRUE(std::isfinite(machine.ram_bytes_s));

  NoteMemory(*card, 0, machine);
  const std::unique_ptr<LoadedModel> nominal = LoadOnNominal(machine, {catalog});
  EXPECT_EQ(nominal->backend().Describe(), card->Describe());
  for (size_t tier = 0; tier < 3; ++tier)
    EXPECT_EQ(nominal->backend().tiers()[tier]->budget_bytes(),
              card->tiers()[tier]->budget_bytes());
}

}  // namespace
}  // namespace deltafin::plan
