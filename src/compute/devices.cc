#include "compute/devices.h"

#include <algorithm>
#include <cctype>
#include <charconv>

#include "base/fail.h"
#include "compute/cpu/cpu_backend.h"
#include "compute/gpu/cuda/cuda_backend.h"

namespace deltafin {
namespace {

// So that "avx512" names AVX-512.
std::string Simplify(std::string_view name) {
  std::string simple;
  for (const unsigned char letter : name) {
    if (std::isalnum(letter) != 0) simple += static_cast<char>(std::tolower(letter));
  }
  return simple;
}

}  // namespace

Device Device::Parse(std::string_view text) {
  if (text == "auto") return {Kind::kAuto};
  if (text == "cpu") return {Kind::kCpu};
  if (text == "cuda") return {Kind::kCuda};
  const std::string_view detail = text.substr(text.find(':') + 1);
  if (text.starts_with("cuda:")) {
    int gpu = 0;
    const auto [end, error] = std::from_chars(detail.data(), detail.data() + detail.size(), gpu);
    if (error == std::errc() && end == detail.data() + detail.size() && gpu >= 0)
      return {Kind::kCuda, gpu};
  }
  std::string choices = "auto, cuda, cuda:N, cpu";
  for (const std::string& target : CpuTargets()) {
    if (text.starts_with("cpu:") && Simplify(detail) == Simplify(target))
      return {Kind::kCpu, 0, target};
    choices += ", cpu:" + Simplify(target);
  }
  Fail(ErrorKind::kUsage, "'{}' is not a device of this machine; choose from {}", text, choices);
}

std::unique_ptr<Backend> MakeBackend(const Device& device, const BackendOptions& options) {
  if (device.kind == Device::Kind::kCuda) return MakeCudaBackend(options, device.gpu);
  return MakeCpuBackend(options, device.cpu_target);
}

}  // namespace deltafin
