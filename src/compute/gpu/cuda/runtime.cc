#include "compute/gpu/cuda/runtime.h"

#include "base/fail.h"
#include "base/stopwatch.h"

namespace deltafin::cuda {
namespace {

// Null unless `status` means that the driver cannot run the build's kernels.
const char* WhyKernelsDoNotLoad(cudaError_t status) {
  switch (status) {
    case cudaErrorUnsupportedPtxVersion:
      return "this build has only PTX for the GPU, which a driver older than the toolkit cannot "
             "compile; update the driver, or build with native code for the GPU";
    case cudaErrorJitCompilerNotFound:
    case cudaErrorJitCompilationDisabled:
      return "this build has only PTX for the GPU, and the driver's compiler for it is missing or "
             "turned off; build with native code for the GPU";
    case cudaErrorNoKernelImageForDevice:
      return "this build has no code for the GPU; build with native code for it";
    default:
      return nullptr;
  }
}

// Describes the versions that apply to the calling thread's GPU.
std::string DescribeVersions() {
  int device = 0;
  int driver = 0;
  cudaDeviceProp properties = {};
  cudaGetDevice(&device);
  cudaGetDeviceProperties(&properties, device);
  cudaDriverGetVersion(&driver);
  return fmt::format("compute capability {}.{}, a driver for CUDA {}, and a build with CUDA {}",
                     properties.major, properties.minor, FormatVersion(driver),
                     FormatVersion(CUDART_VERSION));
}

}  // namespace

std::string FormatVersion(int version) {
  return fmt::format("{}.{}", version / 1000, version % 1000 / 10);
}

void Check(cudaError_t status, const char* action) {
  if (status == cudaSuccess) return;
  cudaGetLastError();  // Clears the error, or the next launch would report it again.
  if (const char* reason = WhyKernelsDoNotLoad(status)) {
    Fail(ErrorKind::kDevice, "{}, or use --device cpu (found {})", reason, DescribeVersions());
  }
  Fail(ErrorKind::kDevice,
       "the GPU failed while {}: {} ({}); check it with nvidia-smi, or use --device cpu", action,
       cudaGetErrorString(status), cudaGetErrorName(status));
}

std::string NameOf(int device) {
  cudaDeviceProp properties = {};
  if (cudaGetDeviceProperties(&properties, device) != cudaSuccess) cudaGetLastError();
  return static_cast<const char*>(properties.name);
}

void UseDevice(int device) { Check(cudaSetDevice(device), "starting up"); }

Stream::Stream(int device) : device_(device) {
  UseDevice(device);
  Check(cudaStreamCreateWithFlags(&stream_, cudaStreamNonBlocking), "creating a stream");
}

Stream::~Stream() {
  Drain();
  cudaStreamDestroy(stream_);
}

cudaStream_t Stream::Use() const {
  UseDevice(device_);
  return stream_;
}

void Stream::Drain() const noexcept {
  if (cudaSetDevice(device_) == cudaSuccess) cudaStreamSynchronize(stream_);
}

Event::Event(int device) : device_(device) {
  UseDevice(device);
  Check(cudaEventCreateWithFlags(&event_, cudaEventBlockingSync | cudaEventDisableTiming),
        "creating an event");
}

Event::~Event() {
  if (cudaSetDevice(device_) == cudaSuccess) cudaEventDestroy(event_);
}

void Event::Record(const Stream& stream) {
  Check(cudaEventRecord(event_, stream.Use()), "recording an event");
}

void Event::Wait() {
  // Waking from sleep takes about this long, so a shorter wait is not worth sleeping for.
  constexpr double kPollSeconds = 100e-6;
  UseDevice(device_);
  const Stopwatch stopwatch;
  cudaError_t status = cudaEventQuery(event_);
  while (status == cudaErrorNotReady) {
    status =
        stopwatch.seconds() < kPollSeconds ? cudaEventQuery(event_) : cudaEventSynchronize(event_);
  }
  Check(status, "running");
}

}  // namespace deltafin::cuda
