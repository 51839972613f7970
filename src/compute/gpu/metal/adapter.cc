#include "compute/gpu/metal/adapter.h"

#include <cstdlib>

namespace deltafin::metal {
namespace {

std::optional<std::string> FindShortcoming(mtl::Device* device) {
  // The family of the M1. It implies one memory, 64-bit addresses and 32 KiB for a threadgroup.
  if (!Send(device, mtl::kSupportsFamily, mtl::kGPUFamilyApple7))
    return "is not the GPU of an M1 or a later Apple chip, which Metal is used for; use --device "
           "cpu";
  if (mtl::ClassOf<mtl::ResidencySetDescriptor>() == nullptr)
    return "needs macOS 15 or later; update macOS, or use --device cpu";
  return std::nullopt;
}

Adapter Describe(const mtl::Owned<mtl::Device>& device) {
  mtl::ProcessInfo* process = Send(mtl::ClassOf<mtl::ProcessInfo>(), mtl::kProcessInfo);
  return {.device = device,
          .name = TextOf(Send(device, mtl::kName)),
          .driver = "macOS " + TextOf(Send(process, mtl::kSystemVersion)),
          .working_set_bytes = Send(device, mtl::kRecommendedWorkingSet),
          .largest_buffer_bytes = Send(device, mtl::kMaxBufferLength),
          .shortcoming = FindShortcoming(device)};
}

}  // namespace

std::vector<Adapter> ListAdapters() {
  // Without this, macOS 26 may kill a command buffer merely for delaying the display. The driver
  // reads it once, as it starts.
  setenv("AGX_RELAX_CDM_CTXSTORE_TIMEOUT", "1", 0);

  const mtl::AutoreleasePool pool;
  std::vector<Adapter> adapters;
  const auto all = mtl::Adopt(mtl::MTLCopyAllDevices());
  for (size_t index = 0; index < Send(all, mtl::kCount); ++index) {
    auto* device = reinterpret_cast<mtl::Device*>(Send(all, mtl::kObjectAtIndex, index));
    adapters.push_back(Describe(mtl::Retain(device)));
  }
  // The list can be empty in a sandbox, or where nobody is logged in.
  if (adapters.empty()) {
    if (const auto device = mtl::Adopt(mtl::MTLCreateSystemDefaultDevice()))
      adapters.push_back(Describe(device));
  }
  return adapters;
}

}  // namespace deltafin::metal
