#include "compute/gpu/metal/shaders/shaders.h"

#include "compute/gpu/metal/shaders/compiled_shader.h"
#include "compute/gpu/metal/source.h"

namespace deltafin::metal {

const Shader* FindShader(std::string_view source) {
  for (const Shader& shader : kPlainShaders) {
    if (source == SourceOf(shader.kernel, Build::kPlain)) return &shader;
  }
  for (const Shader& shader : kFlushingShaders) {
    if (source == SourceOf(shader.kernel, Build::kFlushing)) return &shader;
  }
  return nullptr;
}

}  // namespace deltafin::metal
