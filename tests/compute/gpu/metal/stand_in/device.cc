// The device, and its compiler.

#include "base/sizes.h"
#include "compute/gpu/metal/source.h"
#include "compute/gpu/metal/stand_in/classes.h"

namespace deltafin::metal::stand_in {

template <>
struct StateOf<mtl::CompileOptions> final : State {
  bool has_version = false;
  bool is_safe = false;
  bool is_precise = false;
};

template <>
struct StateOf<mtl::Library> final : State {
  explicit StateOf(const Shader* compiled) : shader(compiled) {}
  const Shader* shader;
};

template <>
struct StateOf<mtl::Function> final : State {
  explicit StateOf(const Shader* compiled) : shader(compiled) {}
  const Shader* shader;
};

namespace {

mtl::Device* TheDevice() {
  static void* device = MakeObject(typeid(mtl::Device*), std::make_unique<State>(), false);
  return static_cast<mtl::Device*>(device);
}

mtl::Library* CompileLibrary(mtl::String* source, mtl::CompileOptions* options,
                             mtl::Error** error) {
  const auto& chosen = Get(options);
  Require(chosen.has_version, "the language's default version changes with the system");
  Require(chosen.is_safe && chosen.is_precise, "fast math is the default, and changes results");
  Require(Get(source).text.find("#pragma METAL fp contract(off)") != std::string::npos,
          "safe math still fuses products and sums, unless the source forbids it");
  const Shader* shader = FindShader(Get(source).text);
  const bool is_refused = shader == nullptr || PosesFor("rejects-", *shader);
  // Apple's compiler reports its warnings in the same way.
  *error = Autorelease(Make<mtl::Error>(is_refused ? "program_source:1:1: error: posed"
                                                   : "program_source:1:1: warning: posed"));
  return is_refused ? nullptr : Make<mtl::Library>(shader);
}

mtl::ComputePipelineState* CompilePipeline(mtl::Function* function, mtl::Error** error) {
  const Shader* shader = Get(function).shader;
  if (shader->threadgroup_bytes <= 32 * kKiB) return Make<mtl::ComputePipelineState>(shader);
  *error = Autorelease(Make<mtl::Error>("threadgroup memory exceeds 32768 bytes"));
  return nullptr;
}

}  // namespace

size_t WorkingSetBytes() { return PosedNumber("working-set").value_or(64 * kKiB) * kMiB; }

bool PosesFor(std::string_view prefix, const Shader& shader) {
  return Poses(
      fmt::format("{}{}", prefix, gpu::kKernels.at(static_cast<size_t>(shader.kernel)).name));
}

void DefineDevice() {
  Implement(mtl::kName, [](auto* /*self*/) { return Autorelease(Make<mtl::String>("Stand-in")); });
  Implement(mtl::kSupportsFamily, [](auto* /*self*/, auto /*family*/) { return !Poses("intel"); });
  Implement(mtl::kRecommendedWorkingSet, [](auto* /*self*/) { return WorkingSetBytes(); });
  Implement(mtl::kMaxBufferLength, [](auto* /*self*/) { return WorkingSetBytes() / 2; });

  Publish<mtl::CompileOptions>([]() -> void* { return Make<mtl::CompileOptions>(); });
  Implement(mtl::kSetLanguageVersion,
            [](auto* self, auto /*version*/) { Get(self).has_version = true; });
  Implement(mtl::kSetMathMode,
            [](auto* self, auto mode) { Get(self).is_safe = mode == mtl::kMathModeSafe; });
  Implement(mtl::kSetMathFunctions, [](auto* self, auto kind) {
    Get(self).is_precise = kind == mtl::kMathFloatingPointFunctionsPrecise;
  });

  Implement(mtl::kNewLibrary, [](auto* /*self*/, auto... rest) { return CompileLibrary(rest...); });
  Implement(mtl::kNewFunction, [](auto* self, mtl::String* name) {
    return Get(name).text == kEntryPoint ? Make<mtl::Function>(Get(self).shader) : nullptr;
  });
  Implement(mtl::kNewPipeline,
            [](auto* /*self*/, auto... rest) { return CompilePipeline(rest...); });
  Implement(mtl::kMaxThreadsPerGroup, [](auto* self) {
    return PosesFor("crowded-", *Get(self).shader) ? 64 : gpu::kThreads;
  });
}

}  // namespace deltafin::metal::stand_in

namespace deltafin::mtl {

Array* MTLCopyAllDevices() {
  namespace posed = metal::stand_in;
  auto* array = posed::Make<Array>();
  if (!posed::Poses("no-gpu") && !posed::Poses("unlisted"))
    posed::Get(array).objects = {reinterpret_cast<Object*>(posed::TheDevice())};
  return array;
}

Device* MTLCreateSystemDefaultDevice() {
  if (metal::stand_in::Poses("no-gpu")) return nullptr;
  return static_cast<Device*>(objc_retain(metal::stand_in::TheDevice()));
}

}  // namespace deltafin::mtl
