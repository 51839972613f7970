#include "compute/gpu/metal/pipelines.h"

#include <utility>

#include "base/fail.h"
#include "base/threads/worker_pool.h"

namespace deltafin::metal {
namespace {

// Metal's default is fast math, which reorders sums and assumes that there is no NaN.
mtl::Owned<mtl::CompileOptions> MakeExactOptions() {
  auto options = mtl::New<mtl::CompileOptions>();
  Send(options, mtl::kSetLanguageVersion, mtl::kLanguageVersion3_1);
  Send(options, mtl::kSetMathMode, mtl::kMathModeSafe);
  Send(options, mtl::kSetMathFunctions, mtl::kMathFloatingPointFunctionsPrecise);
  return options;
}

}  // namespace

Pipelines::Pipelines(Adapter adapter, Build build) : adapter_(std::move(adapter)), build_(build) {
  Compile(gpu::Kernel::kPrimitives);
}

void Pipelines::CompileTheRest() {
  WorkerPool({}).ForEach(pipelines_.size(), [&](size_t index) {
    if (pipelines_.at(index) == nullptr) Compile(static_cast<gpu::Kernel>(index));
  });
}

void Pipelines::Compile(gpu::Kernel kernel) {
  const auto index = static_cast<size_t>(kernel);
  const auto fail = [&](const std::string& reason) {
    Fail(ErrorKind::kDevice,
         "Metal cannot compile the kernel {} for {}; use --device cpu, and please send us what "
         "`deltafin report` prints. The reason: {}",
         gpu::kKernels.at(index).name, adapter_.name, reason);
  };
  const mtl::AutoreleasePool pool;
  // Warnings set the error too, so only a null result is a failure.
  mtl::Error* error = nullptr;
  const auto library =
      Adopt(Send(adapter_.device, mtl::kNewLibrary, mtl::StringOf(SourceOf(kernel, build_).c_str()),
                 MakeExactOptions(), &error));
  if (library == nullptr) fail(TextOf(error));
  const auto function = Adopt(Send(library, mtl::kNewFunction, mtl::StringOf(kEntryPoint)));
  if (function == nullptr) fail(fmt::format("it has no function {}", kEntryPoint));
  error = nullptr;
  auto pipeline = Adopt(Send(adapter_.device, mtl::kNewPipeline, function, &error));
  if (pipeline == nullptr) fail(TextOf(error));
  // A larger threadgroup than the kernel's registers allow would be dropped without a word.
  if (const size_t most = Send(pipeline, mtl::kMaxThreadsPerGroup); most < gpu::kThreads)
    fail(fmt::format("it allows {} threads in a threadgroup, and not {}", most, gpu::kThreads));
  pipelines_.at(index) = std::move(pipeline);
}

}  // namespace deltafin::metal
