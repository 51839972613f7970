# Compiles both builds of each kernel's text, and sets `result` to the files that embed them, which
# define CompiledSources() of spirv.h.
function(deltafin_embed_kernels result)
  set(folder ${CMAKE_CURRENT_BINARY_DIR})
  set(compute ${PROJECT_SOURCE_DIR}/src/compute)
  file(GLOB texts CONFIGURE_DEPENDS ${compute}/gpu/kernels/*.comp)
  file(GLOB included CONFIGURE_DEPENDS ${compute}/gpu/kernels/*.glsl ${compute}/gpu/kernels/*.h
                                       ${compute}/arithmetic/*.inc)
  set(plain_flags "")
  set(emulated_flags -DEMULATED)
  set(outputs "")
  set(arrays "")
  set(rows "")
  foreach(text ${texts})
    cmake_path(GET text STEM name)
    file(CONFIGURE OUTPUT ${name}.comp CONTENT [[
#version 460
#extension GL_GOOGLE_include_directive : require
#include "compute/gpu/kernels/dialect.glsl"
#include "compute/gpu/kernels/@name@.comp"
]])
    foreach(build plain emulated)
      set(words ${name}_${build}.inc)
      # It is not optimised, since the optimiser fuses multiplies and adds.
      add_custom_command(OUTPUT ${words}
                         COMMAND ${GLSLANG} --quiet --target-env vulkan1.2 -Od -x ${${build}_flags}
                                 -I${PROJECT_SOURCE_DIR}/src -o ${words} ${name}.comp
                         DEPENDS ${folder}/${name}.comp ${text} ${included} VERBATIM)
      list(APPEND outputs ${folder}/${words})
      string(APPEND arrays "constexpr uint32_t ${name}_${build}[] = {\n#include \"${words}\"\n};\n")
    endforeach()
    string(APPEND rows "    {\"${name}\", ${name}_plain, ${name}_emulated},\n")
  endforeach()

  # Its suffix keeps it from the linter, which may run before the words are compiled.
  file(CONFIGURE OUTPUT compiled_sources.cpp CONTENT [[
#include "compute/gpu/vulkan/spirv.h"
namespace deltafin::vulkan {
@arrays@
constexpr CompiledSource kSources[] = {
@rows@};
std::span<const CompiledSource> CompiledSources() { return kSources; }
}
]])
  deltafin_compile_alone(${folder}/compiled_sources.cpp)
  set(${result} ${folder}/compiled_sources.cpp ${outputs} PARENT_SCOPE)
endfunction()
