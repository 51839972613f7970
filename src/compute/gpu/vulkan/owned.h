#pragma once

#include "compute/gpu/vulkan/api.h"

namespace deltafin::vulkan {

// Owns one of a device's objects, which that member of Api destroys.
template <typename Handle, auto Destroy>
class Owned {
 public:
  explicit Owned(VkDevice device) : device_(device) {}
  Owned(const Owned&) = delete;
  Owned& operator=(const Owned&) = delete;
  ~Owned() { (Vk().*Destroy)(device_, handle_, nullptr); }

  Handle get() const { return handle_; }

  // Calls a function such as vkCreateBuffer, which may leave anything in its output if it fails.
  template <typename Function, typename... Arguments>
  VkResult Create(Function function, Arguments... arguments) {
    Handle created = VK_NULL_HANDLE;
    const VkResult result = function(device_, arguments..., nullptr, &created);
    if (result == VK_SUCCESS) handle_ = created;
    return result;
  }

 private:
  VkDevice device_;
  Handle handle_ = VK_NULL_HANDLE;
};

}  // namespace deltafin::vulkan
