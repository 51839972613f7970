// Writes a C++ file with the source of every kernel, each in a namespace of its own.
//   write_shaders Plain|Flushing FILE

#include <fmt/os.h>

#include <string_view>

#include "base/error.h"
#include "compute/gpu/metal/source.h"

int main(int count, char** arguments) {  // NOLINT(bugprone-exception-escape): it fails the build.
  using namespace deltafin;              // NOLINT(google-build-using-namespace)
  DELTAFIN_ASSERT(count == 3);
  const std::string_view name = arguments[1];
  const auto build = name == "Plain" ? metal::Build::kPlain : metal::Build::kFlushing;

  auto file = fmt::output_file(arguments[2]);
  file.print("#include \"compute/gpu/metal/shaders/compiled_shader.h\"\n#include <metal_stdlib>\n");
  std::string rows;
  for (size_t index = 0; index < gpu::kKernels.size(); ++index) {
    const std::string_view kernel = gpu::kKernels.at(index).name;
    file.print("namespace {{\nnamespace {} {{\n{}}}\n}}\n#undef VARIANT_0\n#undef VARIANT_1\n",
               kernel, metal::SourceOf(static_cast<gpu::Kernel>(index), build));
    rows += fmt::format("    CompiledShader<{0}::Main>::Of(gpu::Kernel::k{0}),\n", kernel);
  }
  file.print("const deltafin::metal::ShaderTable deltafin::metal::k{}Shaders = {{\n{}}};\n", name,
             rows);
}
