#include <utility>

#include "base/fail.h"
#include "compute/devices.h"
#include "compute/gpu/vulkan/vulkan_gpu.h"

namespace deltafin::vulkan {
namespace {

// Throws kDevice unless that GPU can be used.
const Adapter& RequireAdapter(int number) {
  const std::vector<Adapter>& adapters = ListAdapters();
  if (adapters.empty())
    Fail(ErrorKind::kDevice, "Vulkan finds no GPU; install the GPU's Vulkan driver to use it");
  if (number < 0 || std::cmp_greater_equal(number, adapters.size())) {
    Fail(ErrorKind::kDevice, "there is no GPU {}; Vulkan finds {}, numbered from 0", number,
         adapters.size());
  }
  const Adapter& adapter = adapters[number];
  if (adapter.shortcoming) Fail(ErrorKind::kDevice, "{} {}", adapter.name, *adapter.shortcoming);
  return adapter;
}

std::optional<std::string> WhyUnavailable(int number) {
  try {
    RequireAdapter(number);
    return std::nullopt;
  } catch (const Error& error) {
    return error.what();
  }
}

std::vector<GpuInfo> List() {
  try {
    std::vector<GpuInfo> gpus;
    for (const Adapter& adapter : ListAdapters())
      gpus.push_back({adapter.name, adapter.kind == Adapter::Kind::kSoftware, adapter.driver});
    return gpus;
  } catch (const Error&) {
    return {};
  }
}

std::unique_ptr<Backend> Make(const Device& device, const BackendOptions& options) {
  const Adapter& adapter = RequireAdapter(device.number);
  return gpu::MakeBackend(OpenGpu(adapter, options, BestMemoryForm(adapter)), options);
}

}  // namespace

extern const Driver kDriver = {.name = "vulkan",
                               .title = "Vulkan",
                               .is_gpu = true,
                               .why_unavailable = WhyUnavailable,
                               .make = Make,
                               .list = List};

}  // namespace deltafin::vulkan
