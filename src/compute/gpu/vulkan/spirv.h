#pragma once

#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

namespace deltafin::vulkan {

// The two builds of every kernel.
enum class Build {
  kPlain,
  kEmulated,  // Fma and flushing go through doubles.
};

struct CompiledSource {
  std::string_view source;  // As in gpu::KernelInfo.
  std::span<const uint32_t> plain;
  std::span<const uint32_t> emulated;
};

// What glslang made of each text in gpu/kernels/. CMake writes the definition.
std::span<const CompiledSource> CompiledSources();

// There is no rounding mode among these: with RoundingModeRTE, NVIDIA's multiply and add keep
// subnormals while its fma flushes them.
struct FloatModes {
  bool flush_floats = false;
  // Signed zeros, infinities and NaNs.
  bool preserve_special_floats = false;
  bool preserve_special_doubles = false;
};

// Returns a module of glslang's with those modes, and with every float operation marked
// NoContraction. Even `precise` leaves Fma unmarked, and Mesa may split an unmarked one.
std::vector<uint32_t> PinArithmetic(std::span<const uint32_t> module, const FloatModes& modes);

}  // namespace deltafin::vulkan
