#include "compute/gpu/vulkan/pipelines.h"

#include <algorithm>

#include "base/fail.h"
#include "base/system/machine.h"
#include "base/threads/worker_pool.h"
#include "compute/gpu/gpu.h"

namespace deltafin::vulkan {
namespace {

std::vector<uint32_t> ModuleFor(const Adapter& adapter, std::string_view source, Build build) {
  const std::span<const CompiledSource> sources = CompiledSources();
  const auto found = std::ranges::find(sources, source, &CompiledSource::source);
  DELTAFIN_ASSERT(found != sources.end());
  const bool is_plain = build == Build::kPlain;
  // The emulated kernels flush by themselves, and some devices would flush their doubles too.
  return PinArithmetic(
      is_plain ? found->plain : found->emulated,
      {.flush_floats = is_plain && adapter.can_flush_floats,
       .preserve_special_floats = adapter.can_preserve_special_floats,
       .preserve_special_doubles = !is_plain && adapter.can_preserve_special_doubles});
}

}  // namespace

Pipelines::Pipelines(LogicalDevice& device, Build build)
    : device_(device), build_(build), layout_(device.handle()) {
  const VkPushConstantRange arguments = {.stageFlags = VK_SHADER_STAGE_COMPUTE_BIT,
                                         .size = gpu::kMostArgumentBytes};
  const VkPipelineLayoutCreateInfo info = {.sType = VK_STRUCTURE_TYPE_PIPELINE_LAYOUT_CREATE_INFO,
                                           .pushConstantRangeCount = 1,
                                           .pPushConstantRanges = &arguments};
  device.Check(layout_.Create(Vk().CreatePipelineLayout, &info), "starting up");
  while (entries_.size() < gpu::kKernels.size()) entries_.emplace_back(device.handle());
}

VkPipeline Pipelines::Get(gpu::Kernel kernel) {
  const auto index = static_cast<size_t>(kernel);
  Entry& entry = entries_[index];
  const std::scoped_lock lock(entry.mutex);
  if (entry.pipeline.get() == VK_NULL_HANDLE) Compile(gpu::kKernels[index], entry);
  return entry.pipeline.get();
}

void Pipelines::CompileAll() {
  WorkerPool({.workers = std::min(UsableCores(), entries_.size())})
      .ForEach(entries_.size(), [&](size_t index) { Get(static_cast<gpu::Kernel>(index)); });
  ReturnFreedMemory();  // What the compiler left in the heap would be charged to --ram.
}

void Pipelines::Compile(const gpu::KernelInfo& kernel, Entry& entry) {
  const std::string action = fmt::format("compiling the kernel {}", kernel.name);
  const std::vector<uint32_t> words = ModuleFor(device_.adapter(), kernel.source, build_);
  const VkShaderModuleCreateInfo code = {.sType = VK_STRUCTURE_TYPE_SHADER_MODULE_CREATE_INFO,
                                         .codeSize = std::span(words).size_bytes(),
                                         .pCode = words.data()};
  Owned<VkShaderModule, &Api::DestroyShaderModule> module(device_.handle());
  device_.Check(module.Create(Vk().CreateShaderModule, &code), action.c_str());

  // Vulkan ignores a constant that the module lacks.
  constexpr std::array<VkSpecializationMapEntry, 2> kConstants = {
      {{0, 0, sizeof(uint32_t)}, {1, sizeof(uint32_t), sizeof(uint32_t)}}};
  const VkSpecializationInfo variant = {.mapEntryCount = kConstants.size(),
                                        .pMapEntries = kConstants.data(),
                                        .dataSize = sizeof(kernel.variant),
                                        .pData = kernel.variant.data()};
  const VkComputePipelineCreateInfo info = {
      .sType = VK_STRUCTURE_TYPE_COMPUTE_PIPELINE_CREATE_INFO,
      .stage = {.sType = VK_STRUCTURE_TYPE_PIPELINE_SHADER_STAGE_CREATE_INFO,
                .stage = VK_SHADER_STAGE_COMPUTE_BIT,
                .module = module.get(),
                .pName = "main",
                .pSpecializationInfo = &variant},
      .layout = layout()};
  device_.Check(entry.pipeline.Create(Vk().CreateComputePipelines, VK_NULL_HANDLE, 1U, &info),
                action.c_str());
}

}  // namespace deltafin::vulkan
