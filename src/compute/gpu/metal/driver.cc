#include <fmt/format.h>

#include <map>
#include <mutex>
#include <utility>

#include "compute/devices.h"
#include "compute/gpu/metal/metal_gpu.h"

namespace deltafin::metal {
namespace {

// This and the kernels are never destroyed, since other threads may still use them at exit.
const std::vector<Adapter>& Adapters() {
  static const auto& adapters = *new std::vector<Adapter>(ListAdapters());
  return adapters;
}

// A run makes several back ends, which share one compilation.
std::shared_ptr<const Pipelines> KernelsOf(int number) {
  static std::mutex mutex;
  static auto& all = *new std::map<int, std::shared_ptr<const Pipelines>>;
  const std::scoped_lock lock(mutex);
  if (!all[number]) all[number] = CompileKernels(Adapters().at(number));
  return all[number];
}

std::optional<std::string> WhyUnavailable(int number) {
  if (Adapters().empty()) return "Metal finds no GPU, as in some sandboxes and virtual machines";
  if (number < 0 || std::cmp_greater_equal(number, Adapters().size())) {
    return fmt::format("there is no GPU {}; Metal finds {}, numbered from 0", number,
                       Adapters().size());
  }
  const Adapter& adapter = Adapters()[number];
  if (!adapter.shortcoming) return std::nullopt;
  return fmt::format("{} {}", adapter.name, *adapter.shortcoming);
}

std::vector<GpuInfo> List() {
  std::vector<GpuInfo> gpus;
  for (const Adapter& adapter : Adapters()) gpus.push_back({adapter.name, false, adapter.driver});
  return gpus;
}

std::unique_ptr<Backend> Make(const Device& device, const BackendOptions& options) {
  return gpu::MakeBackend(OpenGpu(KernelsOf(device.number), options), options);
}

}  // namespace

// Apple's GPU has the CPU's memory and more arithmetic. Timing it could only mislead, since its
// clock sags in the pauses of a short test.
extern const Driver kDriver = {.name = "metal",
                               .title = "Metal",
                               .is_gpu = true,
                               .why_unavailable = WhyUnavailable,
                               .make = Make,
                               .list = List,
                               .is_taken_untimed = true};

}  // namespace deltafin::metal
