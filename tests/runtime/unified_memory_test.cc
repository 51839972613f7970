#include <gmock/gmock.h>

#include <atomic>
#include <cstring>
#include <future>
#include <thread>

#include "base/sizes.h"
#include "base/stopwatch.h"
#include "compute/emulated/emulated_device.h"
#include "measure/synth/synth.h"
#include "model/test_model.h"
#include "open/nominal_catalog.h"
#include "open/open_model.h"
#include "support/files.h"

namespace deltafin {
namespace {

constexpr size_t kTokens = 10;

std::unique_ptr<LoadedModel> LoadUnified(size_t ram_bytes) {
  Catalog catalog = OpenModel(GoldenPath("tiny-k3"));
  const auto memory = std::make_shared<Memory>(ram_bytes);
  memory->ram().AllowOverdraft();
  std::unique_ptr<Backend> backend =
      EmulatedBackend(EmulatedMemory::kShared)
          .make({.memory = memory, .widest_row = catalog.config.WidestRow()});
  std::unique_ptr<io::Disk> disk = io::OpenUncached(catalog.table);
  return std::make_unique<LoadedModel>(std::move(catalog), std::move(disk), std::move(backend),
                                       LoadOptions{.context = kTokens});
}

// What a refusal says to raise --ram to.
size_t AdvisedRamBytes() {
  try {
    LoadUnified(1);
  } catch (const Error& error) {
    const std::string message = error.what();
    const std::string advice = "raise --ram to at least ";
    EXPECT_THAT(message, testing::HasSubstr(advice));
    return ParseBytes(message.substr(message.find(advice) + advice.size()));
  }
  ADD_FAILURE() << "the budget was accepted";
  return 0;
}

TEST(UnifiedMemory, IsOneTierWithinOneBudgetWithNoUploadsAndTheSameBits) {
  const std::vector<TokenId> tokens = RandomTokens(kTokens, 1);
  const std::vector<float> expected =
      RunInPieces(*LoadTestModel(CpuTestBackend(), GoldenPath("tiny-k3")), tokens, 1);
  const size_t least_bytes = AdvisedRamBytes();
  for (const size_t ram_bytes : {least_bytes, least_bytes + 64 * kMiB}) {
    SCOPED_TRACE(ram_bytes);
    const auto model = LoadUnified(ram_bytes);
    EXPECT_EQ(model->backend().tiers().size(), 1);
    EXPECT_TRUE(SameBytes(RunInPieces(*model, tokens, 1), expected));
    EXPECT_EQ(model->weights().loader().uploaded_bytes(), 0);
    EXPECT_LE(model->backend().ram().peak_bytes(), ram_bytes);
  }
}

TEST(UnifiedMemory, AStoreOfK3LandsWhereTheGpuComputesFromIt) {
  const Catalog catalog = MakeNominalCatalog(measure::SyntheticK3Config({}), "K3");
  const auto backend = EmulatedBackend(EmulatedMemory::kShared).make({});
  std::vector<WeightLayout> layouts = {catalog.LocateOrEstimateExpert(0).layout};
  for (const SpinePiece& piece : CutSpine(catalog, kSpinePieceBytes, SpineForm::kExact))
    layouts.push_back(piece.stored.layout);
  for (const WeightLayout& landed : layouts) {
    const WeightLayout used = LayoutIn(*backend, backend->pool(), landed);
    for (size_t i = 0; i < landed.matrices.size(); ++i) {
      ASSERT_EQ(used.matrices[i].values, landed.matrices[i].values);
      ASSERT_EQ(used.matrices[i].scales, landed.matrices[i].scales);
    }
  }
}

// A fence that the test passes by hand. It gives up after a while, so that a failure is no hang.
class HeldFence final : public Fence {
 public:
  void Pass() { promise_.set_value(); }
  void Wait() override {
    gave_up = passed_.wait_for(std::chrono::seconds(20)) != std::future_status::ready;
  }

  std::atomic<bool> gave_up = false;

 private:
  std::promise<void> promise_;
  std::future<void> passed_ = promise_.get_future();
};

TEST(UnifiedMemory, AReadWaitsForTheSlotsLastUseButThePassDoesNot) {
  const Catalog catalog = OpenModel(GoldenPath("tiny-k3"));
  const auto backend = EmulatedBackend(EmulatedMemory::kShared).make({});
  io::Reader reader(catalog.table, io::OpenUncached(catalog.table));
  Loader loader(reader, *backend);
  MemoryPool& ram = backend->pool();
  const Buffer held = ram.Allocate(ExpertSlotBytes(*backend, ram, catalog), "a slot");
  const Buffer free = ram.Allocate(held.size(), "a slot");
  const auto fence = std::make_shared<HeldFence>();

  const StoredWeights expert = catalog.LocateExpert(0);
  const Loader::Ticket first =
      loader.Start(expert, {.host = held.data(), .free_after = fence}, io::Urgency::kNeeded);
  EXPECT_FALSE(loader.Wait(loader.Start(expert, {.host = free.data()}, io::Urgency::kNeeded)));
  EXPECT_FALSE(loader.HasEnded(first));
  EXPECT_NE(std::memcmp(held.data(), free.data(), held.size()), 0);
  fence->Pass();
  EXPECT_FALSE(loader.Wait(first));
  EXPECT_FALSE(fence->gave_up);
  EXPECT_EQ(std::memcmp(held.data(), free.data(), held.size()), 0);
}

// Holds each read until the device has been given all of its work, so a pass that waits for a read
// without submitting would wait for ever.
class PatientDisk final : public io::Disk {
 public:
  struct Watch {
    std::atomic<const Backend*> device = nullptr;
    std::atomic<bool> gave_up = false;
  };

  PatientDisk(std::unique_ptr<io::Disk> disk, Watch& watch)
      : disk_(std::move(disk)), watch_(watch) {}

  ptrdiff_t ReadSome(size_t file, uint64_t offset, std::span<std::byte> into) override {
    const Stopwatch clock;
    std::this_thread::sleep_for(std::chrono::milliseconds(2));  // Lets the pass run ahead.
    while (watch_.device != nullptr && !watch_.gave_up && HasUnsubmittedWork(*watch_.device)) {
      std::this_thread::sleep_for(std::chrono::milliseconds(1));
      if (clock.seconds() > 20) watch_.gave_up = true;
    }
    return disk_->ReadSome(file, offset, into);
  }

 private:
  std::unique_ptr<io::Disk> disk_;
  Watch& watch_;
};

TEST(AsynchronousDevice, IsGivenItsWorkBeforeThePassWaitsForTheDrives) {
  for (const EmulatedMemory memory : {EmulatedMemory::kOwn, EmulatedMemory::kShared}) {
    PatientDisk::Watch watch;
    const auto model =
        LoadTestModel(EmulatedBackend(memory), GoldenPath("tiny-k3"),
                      {.spine_share = 0.3, .wrap_disk = [&](std::unique_ptr<io::Disk> disk) {
                         return std::make_unique<PatientDisk>(std::move(disk), watch);
                       }});
    watch.device = &model->backend();
    RunInPieces(*model, RandomTokens(2, 1), 1);
    EXPECT_FALSE(watch.gave_up);
  }
}

TEST(AsynchronousDeviceDeathTest, TheHostCannotTouchItsOwnMemoryNorItTheHosts) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  const auto backend = EmulatedBackend(EmulatedMemory::kOwn).make({});
  const Buffer own = backend->pool().Allocate(sizeof(float), "a value");
  const Buffer hosts = backend->ram().Allocate(sizeof(float), "a value");
  backend->Zero(AllOf(own));
  EXPECT_DEATH(*static_cast<volatile float*>(own.floats()) = 1, "");
  EXPECT_DEATH(backend->Zero(AllOf(hosts)), "range");
}

}  // namespace
}  // namespace deltafin
