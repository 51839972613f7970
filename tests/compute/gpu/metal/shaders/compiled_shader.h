#pragma once

// Makes a Shader of the function Main of a kernel's text.

#include <array>
#include <cstring>
#include <span>
#include <tuple>

#include "base/error.h"
#include "compute/gpu/metal/shaders/threadgroups.h"

namespace deltafin::metal {

template <auto Main>
struct CompiledShader;

template <typename Constants, typename Id, typename... Arrays,
          void (*Main)(const Constants&, Id, Id, Arrays&...)>
struct CompiledShader<Main> {
  template <typename Array>
  struct Variable {
    Array values;
  };

  static void Run(const gpu::Grid& grid, std::span<const std::byte> arguments,
                  const DeviceMemory& memory, bool keeps_subnormals) {
    DELTAFIN_ASSERT(arguments.size() >= sizeof(Constants));
    Constants constants;
    std::memcpy(&constants, arguments.data(), sizeof constants);
    std::tuple<Variable<Arrays>...> variables;
    const auto function = [&](uint32_t thread_id, const GroupId& group_id) {
      std::apply(
          [&](auto&... each) {
            Main(constants, {thread_id, 0, 0}, {group_id[0], group_id[1], group_id[2]},
                 each.values...);
          },
          variables);
    };
    RunThreadgroups(grid, function, {reinterpret_cast<std::byte*>(&variables), sizeof variables},
                    memory, keeps_subnormals);
  }

  // Metal rounds each variable up to 16 bytes.
  static constexpr Shader Of(gpu::Kernel kernel) {
    return {kernel, sizeof(Constants), (0 + ... + ((sizeof(Arrays) + 15) / 16 * 16)), Run};
  }
};

// In the order of gpu::Kernel. The build writes the files that define them.
using ShaderTable = std::array<Shader, gpu::kKernels.size()>;
extern const ShaderTable kPlainShaders;
extern const ShaderTable kFlushingShaders;

}  // namespace deltafin::metal
