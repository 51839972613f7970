#include "engine/load.h"

#include <algorithm>

#include "base/console.h"
#include "base/fail.h"
#include "base/machine.h"
#include "compute/cuda/cuda_backend.h"
#include "format/open_model.h"
#include "model/loaded_model.h"

namespace deltafin {
namespace {

// What the process may still take outside the pools after loading: thread stacks, tables and code
// that is paged in later, with the GPU driver's lazily loaded kernels.
constexpr size_t kLaterGrowthBytes = 8 * kMiB;
constexpr size_t kLaterGpuGrowthBytes = 128 * kMiB;
// The sampler, the caller's copies of logits, and the tables of pieces and experts.
constexpr size_t kBytesPerVocabularyEntry = 32;
constexpr size_t kBytesPerExpert = 256;

// Below this a token takes less time on the CPU than its kernels take to launch on a GPU.
constexpr size_t kSmallestSpineForGpu = 256 * kMiB;

size_t ChooseRamBudget(const EngineOptions& options) {
  const size_t available = AvailableMemoryBytes() + ResidentBytes();
  // The rest of the system needs some room to move.
  const size_t safe = available - std::min(available / 10, 2 * kGiB);
  if (!options.ram_bytes) return safe;
  if (*options.ram_bytes <= available) return *options.ram_bytes;
  Notice(
      fmt::format("--ram {} is more than the {} available; using {}, because paging is far slower",
                  FormatBytes(*options.ram_bytes), FormatBytes(available), FormatBytes(safe)));
  return safe;
}

bool SuitsGpu(const Catalog& catalog) {
  size_t bytes = 0;
  for (const TensorSpec& spec : ListSpine(catalog.config)) bytes += 2 * CountValues(spec.shape);
  return bytes >= kSmallestSpineForGpu && !WhyCudaIsUnavailable(0);
}

std::unique_ptr<LoadedModel> LoadOn(const Device& device, Catalog catalog,
                                    const EngineOptions& options, size_t ram_bytes) {
  std::unique_ptr<Backend> backend =
      MakeBackend(device, {.threads = options.threads.value_or(UsableCores()),
                           .ram_bytes = SIZE_MAX,  // LoadedModel applies the budget.
                           .vram_bytes = options.vram_bytes.value_or(0),
                           .widest_row = catalog.config.WidestRow()});
  const size_t program_bytes =
      ResidentBytes() + (backend->shares_host_memory() ? kLaterGrowthBytes : kLaterGpuGrowthBytes) +
      catalog.config.vocab * kBytesPerVocabularyEntry + catalog.expert_count() * kBytesPerExpert;
  const LoadOptions load = {
      .ram_bytes = ram_bytes,
      .program_bytes = program_bytes,
      .context = std::min(options.context, catalog.config.context),
      .weights = {.expert_cache_bytes = options.expert_cache_bytes.value_or(SIZE_MAX),
                  .spine = options.spine}};
  std::unique_ptr<Disk> disk = OpenUncached(catalog.table);
  return std::make_unique<LoadedModel>(std::move(catalog), std::move(disk), std::move(backend),
                                       load);
}

}  // namespace

std::unique_ptr<LoadedModel> LoadModel(const EngineOptions& options) {
  Catalog catalog = OpenModel(options.model);
  const size_t ram_bytes = ChooseRamBudget(options);
  if (options.device.kind == Device::Kind::kAuto && SuitsGpu(catalog)) {
    try {
      return LoadOn({Device::Kind::kCuda}, catalog, options, ram_bytes);
    } catch (const Error& error) {
      if (error.kind() != ErrorKind::kOutOfMemory && error.kind() != ErrorKind::kDevice) throw;
      Notice(fmt::format("using the CPU, not the GPU: {}", error.what()));
    }
  }
  return LoadOn(options.device, std::move(catalog), options, ram_bytes);
}

}  // namespace deltafin
