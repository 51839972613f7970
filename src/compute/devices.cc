#include "compute/devices.h"

#include <array>
#include <cctype>

#include "base/fail.h"
#include "base/strings.h"
#include "compute/backend.h"

namespace deltafin {

#define DELTAFIN_DRIVER(name)  \
  namespace name {             \
  extern const Driver kDriver; \
  }
#include "compute/drivers.inc"
#undef DELTAFIN_DRIVER

namespace {

#define DELTAFIN_DRIVER(name) &name::kDriver,  // NOLINT(bugprone-macro-parentheses)
constexpr std::array kDrivers = {
#include "compute/drivers.inc"  // NOLINT(readability-duplicate-include)
};
#undef DELTAFIN_DRIVER

// Keeps only letters and digits, in lower case, so that "avx512" names AVX-512.
std::string Simplify(std::string_view name) {
  std::string simple;
  for (const unsigned char letter : name) {
    if (std::isalnum(letter) != 0) simple += static_cast<char>(std::tolower(letter));
  }
  return simple;
}

}  // namespace

std::span<const Driver* const> GpuDrivers() { return std::span(kDrivers).subspan(1); }

Device Device::Cpu(std::string target) { return {kDrivers.front(), 0, std::move(target)}; }

Device Device::Parse(std::string_view text) {
  if (text == "auto") return {};
  if (text == "cpu") return Cpu();
  const std::string_view name = text.substr(0, text.find(':'));
  const std::string_view detail = text.substr(text.find(':') + 1);
  std::string choices = "auto";
  for (const Driver* driver : GpuDrivers()) {
    if (text == driver->name) return {driver};
    if (int number = 0; name == driver->name && ParseInteger(detail, number) && number >= 0)
      return {driver, number};
    choices += fmt::format(", {0}, {0}:N", driver->name);
  }
  choices += ", cpu";
  for (const std::string& target : CpuTargets()) {
    if (name == "cpu" && Simplify(detail) == Simplify(target)) return Cpu(target);
    choices += ", cpu:" + Simplify(target);
  }
  Fail(ErrorKind::kUsage, "'{}' is not a device of this machine; choose from {}", text, choices);
}

std::optional<Device> FindGpu() {
  for (const Driver* driver : GpuDrivers()) {
    if (!driver->why_unavailable(0)) return Device{driver};
  }
  return std::nullopt;
}

std::string WhyNoGpu() {
  std::string reasons;
  for (const Driver* driver : GpuDrivers()) {
    const std::optional<std::string> reason = driver->why_unavailable(0);
    if (!reason) return "";
    reasons += (reasons.empty() ? "" : "; ") + *reason;
  }
  return reasons;
}

std::unique_ptr<Backend> MakeBackend(const Device& device, const BackendOptions& options) {
  if (!device.is_gpu()) return kDrivers.front()->make(device, options);
  if (const auto reason = device.driver->why_unavailable(device.number))
    Fail(ErrorKind::kDevice, "{}", *reason);
  return device.driver->make(device, options);
}

}  // namespace deltafin
