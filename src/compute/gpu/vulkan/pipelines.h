#pragma once

#include <deque>
#include <mutex>

#include "compute/gpu/kernel_list.h"
#include "compute/gpu/vulkan/logical_device.h"
#include "compute/gpu/vulkan/owned.h"
#include "compute/gpu/vulkan/spirv.h"

namespace deltafin::vulkan {

// One build of the kernels, compiled for one device. Any thread may call it.
class Pipelines {
 public:
  Pipelines(LogicalDevice& device, Build build);

  LogicalDevice& device() const { return device_; }
  Build build() const { return build_; }
  // Of every kernel: push constants, and nothing else.
  VkPipelineLayout layout() const { return layout_.get(); }

  // Compiles the kernel on its first use.
  VkPipeline Get(gpu::Kernel kernel);
  // Compiles every kernel now, on all cores.
  void CompileAll();

 private:
  struct Entry {
    explicit Entry(VkDevice device) : pipeline(device) {}
    std::mutex mutex;
    Owned<VkPipeline, &Api::DestroyPipeline> pipeline;
  };

  void Compile(const gpu::KernelInfo& kernel, Entry& entry);

  LogicalDevice& device_;
  Build build_;
  Owned<VkPipelineLayout, &Api::DestroyPipelineLayout> layout_;
  std::deque<Entry> entries_;  // In the order of gpu::Kernel.
};

}  // namespace deltafin::vulkan
