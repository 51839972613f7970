#include "measure/model/supply_rates.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "base/random.h"
#include "base/stopwatch.h"
#include "engine/loading/load.h"
#include "weights/loader.h"

namespace deltafin::measure {
namespace {

constexpr size_t kExpertsInFlight = 32;
constexpr double kReadingSeconds = 1;
constexpr size_t kUploadBytes = 256 * kMiB;
constexpr size_t kUploadTries = 8;

double MeasureExpertRate(const Catalog& catalog, Backend& backend) {
  struct Slot {
    Buffer host, device;
    Loader::Ticket transfer;
  };
  std::vector<Slot> slots(kExpertsInFlight);
  for (Slot& slot : slots) {
    const auto allocate = [&](MemoryPool& tier) {
      return tier.Allocate(LargestExpertSlotBytes(backend, tier, catalog), "timing reads");
    };
    slot.host = allocate(backend.ram());
    if (!backend.works_in_ram()) slot.device = allocate(backend.pool());
  }
  io::Reader reader(catalog.table, io::OpenUncached(catalog.table));
  Loader loader(reader, backend);
  RandomStream random(0, 0);
  std::exception_ptr failure;
  const auto finish = [&](Slot& slot) {
    if (!slot.transfer) return;
    if (std::exception_ptr error = loader.Wait(std::exchange(slot.transfer, {}))) failure = error;
  };
  // Returns the read rate. Each call reads into every slot at least once.
  const auto read_for = [&](double seconds) {
    const Stopwatch clock;
    uint64_t bytes = 0;
    for (size_t i = 0; !failure && (i < slots.size() || clock.seconds() < seconds); ++i) {
      Slot& slot = slots[i % slots.size()];
      finish(slot);
      try {
        StoredWeights expert = catalog.LocateExpert(random.NextBits() % catalog.expert_count());
        bytes += expert.stored_bytes();
        slot.transfer = loader.Start(std::move(expert),
                                     {.host = slot.host.data(), .device = slot.device.data()},
                                     io::Urgency::kNeeded);
      } catch (...) {
        failure = std::current_exception();
      }
    }
    std::ranges::for_each(slots, finish);
    if (failure) std::rethrow_exception(failure);
    return bytes / clock.seconds() / 1e9;
  };
  read_for(0);  // New pages are slow to fill.
  return read_for(kReadingSeconds);
}

double MeasureUploadRate(Backend& backend) {
  const Buffer from = backend.ram().Allocate(kUploadBytes, "timing uploads");
  const Buffer to = backend.pool().Allocate(kUploadBytes, "timing uploads");
  const UploadPart part = {{from.data(), kUploadBytes}, to.data()};
  double best = 0;
  for (size_t i = 0; i < kUploadTries; ++i) {
    const Stopwatch clock;
    backend.Upload({&part, 1});
    best = std::max(best, kUploadBytes / clock.seconds() / 1e9);
  }
  return best;
}

// If the GPU that `auto` finds cannot be used, the runs that follow say why.
std::unique_ptr<Backend> MakeSuppliedBackend(const Catalog& catalog, const Device& device) {
  const size_t widest_row = catalog.config.WidestRow();
  if (const auto gpu = device.is_auto() && IsWorthAGpu(catalog) ? FindGpu() : std::nullopt) {
    try {
      return MakeBackend(*gpu, {.widest_row = widest_row});
    } catch (const Error& error) {
      if (error.kind() != ErrorKind::kDevice && error.kind() != ErrorKind::kOutOfMemory) throw;
    }
  }
  return MakeBackend(device, {.widest_row = widest_row});
}

}  // namespace

SupplyRates MeasureSupplyRates(const Catalog& catalog, const Device& device) {
  const std::unique_ptr<Backend> backend = MakeSuppliedBackend(catalog, device);
  SupplyRates rates;
  if (catalog.expert_count() > 0) rates.unpaced_gb_s = MeasureExpertRate(catalog, *backend);
  if (!backend->works_in_ram()) rates.upload_gb_s = MeasureUploadRate(*backend);
  return rates;
}

}  // namespace deltafin::measure
