#pragma once

#include <memory>
#include <string>
#include <string_view>

namespace deltafin {

class Backend;
struct BackendOptions;

struct Device {
  enum class Kind { kAuto, kCpu, kCuda };
  Kind kind = Kind::kAuto;
  int gpu = 0;
  std::string cpu_target;  // Empty for the best.

  // "auto", "cpu", "cpu:TARGET", "cuda" or "cuda:N". Throws kUsage.
  static Device Parse(std::string_view text);
};

// kAuto counts as the CPU.
std::unique_ptr<Backend> MakeBackend(const Device& device, const BackendOptions& options);

}  // namespace deltafin
