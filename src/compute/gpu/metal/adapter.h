#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <vector>

#include "compute/gpu/metal/objc.h"

namespace deltafin::metal {

// A GPU, and what Metal says of it.
struct Adapter {
  mtl::Owned<mtl::Device> device;
  std::string name;
  std::string driver;            // The release of macOS, of which it is a part.
  size_t working_set_bytes = 0;  // What Metal recommends keeping resident at most.
  size_t largest_buffer_bytes = 0;
  std::optional<std::string> shortcoming;  // Why it cannot be used. It follows the name.
};

std::vector<Adapter> ListAdapters();

}  // namespace deltafin::metal
