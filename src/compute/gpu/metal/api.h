#pragma once

// All that the host uses of Metal and Foundation, under the names of Apple's metal-cpp headers.
// tools/metal/check_api.py compares each line with those, so keep to the forms that are here.

#include <cstddef>
#include <cstdint>

namespace deltafin::mtl {

struct Array;
struct Buffer;
struct CommandBuffer;
struct CommandQueue;
struct CompileOptions;
struct ComputeCommandEncoder;
struct ComputePipelineState;
struct Device;
struct Error;
struct Fence;
struct Function;
struct Library;
struct Object;
struct ProcessInfo;
struct ResidencySet;
struct ResidencySetDescriptor;
struct SharedEvent;
struct String;

// The receiver of a class method.
template <typename Instance>
struct Class;

template <typename Instance>
inline constexpr const char* kClassName = nullptr;
template <>
inline constexpr const char* kClassName<CompileOptions> = "MTLCompileOptions";
template <>
inline constexpr const char* kClassName<ProcessInfo> = "NSProcessInfo";
template <>
inline constexpr const char* kClassName<ResidencySetDescriptor> = "MTLResidencySetDescriptor";
template <>
inline constexpr const char* kClassName<String> = "NSString";

struct Size {
  uint64_t width;
  uint64_t height;
  uint64_t depth;
};

enum class BarrierScope : uint64_t { kBarrierScopeBuffers = 1 };
enum class CommandBufferStatus : uint64_t {
  kCommandBufferStatusNotEnqueued = 0,
  kCommandBufferStatusCommitted = 2,
  kCommandBufferStatusCompleted = 4,
  kCommandBufferStatusError = 5,
};
enum class DispatchType : uint64_t { kDispatchTypeConcurrent = 1 };
enum class GPUFamily : int64_t { kGPUFamilyApple7 = 1007 };
enum class LanguageVersion : uint64_t { kLanguageVersion3_1 = 196609 };
enum class MathFloatingPointFunctions : int64_t { kMathFloatingPointFunctionsPrecise = 1 };
enum class MathMode : int64_t { kMathModeSafe = 0 };
enum class ResourceOptions : uint64_t { kResourceHazardTrackingModeUntracked = 256 };
enum class StringEncoding : uint64_t { kUTF8StringEncoding = 4 };

using enum BarrierScope;
using enum CommandBufferStatus;
using enum DispatchType;
using enum GPUFamily;
using enum LanguageVersion;
using enum MathFloatingPointFunctions;
using enum MathMode;
using enum ResourceOptions;
using enum StringEncoding;

// The first parameter of `Signature` is the receiver.
template <typename Signature>
struct Message {
  const char* selector;
};

// clang-format off
inline constexpr Message<Object*(Class<Object>*)> kAlloc{"alloc"};
inline constexpr Message<Object*(Object*)> kInit{"init"};
inline constexpr Message<uint64_t(Array*)> kCount{"count"};
inline constexpr Message<Object*(Array*, uint64_t)> kObjectAtIndex{"objectAtIndex:"};
inline constexpr Message<String*(Class<String>*, const char*, StringEncoding)> kStringWithCString{"stringWithCString:encoding:"};
inline constexpr Message<const char*(String*)> kUtf8String{"UTF8String"};
inline constexpr Message<String*(Error*)> kLocalizedDescription{"localizedDescription"};
inline constexpr Message<ProcessInfo*(Class<ProcessInfo>*)> kProcessInfo{"processInfo"};
inline constexpr Message<String*(ProcessInfo*)> kSystemVersion{"operatingSystemVersionString"};

inline constexpr Message<String*(Device*)> kName{"name"};
inline constexpr Message<bool(Device*, GPUFamily)> kSupportsFamily{"supportsFamily:"};
inline constexpr Message<uint64_t(Device*)> kRecommendedWorkingSet{"recommendedMaxWorkingSetSize"};
inline constexpr Message<uint64_t(Device*)> kMaxBufferLength{"maxBufferLength"};
inline constexpr Message<Buffer*(Device*, const void*, uint64_t, ResourceOptions, std::nullptr_t)> kNewBufferNoCopy{"newBufferWithBytesNoCopy:length:options:deallocator:"};
inline constexpr Message<CommandQueue*(Device*)> kNewCommandQueue{"newCommandQueue"};
inline constexpr Message<Fence*(Device*)> kNewFence{"newFence"};
inline constexpr Message<Library*(Device*, String*, CompileOptions*, Error**)> kNewLibrary{"newLibraryWithSource:options:error:"};
inline constexpr Message<ComputePipelineState*(Device*, Function*, Error**)> kNewPipeline{"newComputePipelineStateWithFunction:error:"};
inline constexpr Message<ResidencySet*(Device*, ResidencySetDescriptor*, Error**)> kNewResidencySet{"newResidencySetWithDescriptor:error:"};
inline constexpr Message<SharedEvent*(Device*)> kNewSharedEvent{"newSharedEvent"};

inline constexpr Message<void(CompileOptions*, LanguageVersion)> kSetLanguageVersion{"setLanguageVersion:"};
inline constexpr Message<void(CompileOptions*, MathFloatingPointFunctions)> kSetMathFunctions{"setMathFloatingPointFunctions:"};
inline constexpr Message<void(CompileOptions*, MathMode)> kSetMathMode{"setMathMode:"};
inline constexpr Message<Function*(Library*, String*)> kNewFunction{"newFunctionWithName:"};
inline constexpr Message<uint64_t(ComputePipelineState*)> kMaxThreadsPerGroup{"maxTotalThreadsPerThreadgroup"};

inline constexpr Message<uint64_t(Buffer*)> kGpuAddress{"gpuAddress"};
inline constexpr Message<void(ResidencySet*, Buffer*)> kAddAllocation{"addAllocation:"};
inline constexpr Message<void(ResidencySet*, Buffer*)> kRemoveAllocation{"removeAllocation:"};
inline constexpr Message<void(ResidencySet*)> kCommitSet{"commit"};
inline constexpr Message<void(ResidencySet*)> kRequestResidency{"requestResidency"};
inline constexpr Message<void(ResidencySet*)> kEndResidency{"endResidency"};

inline constexpr Message<void(CommandQueue*, ResidencySet*)> kAddResidencySet{"addResidencySet:"};
inline constexpr Message<void(CommandQueue*, ResidencySet*)> kRemoveResidencySet{"removeResidencySet:"};
inline constexpr Message<CommandBuffer*(CommandQueue*)> kCommandBuffer{"commandBuffer"};
inline constexpr Message<ComputeCommandEncoder*(CommandBuffer*, DispatchType)> kComputeEncoder{"computeCommandEncoderWithDispatchType:"};
inline constexpr Message<void(CommandBuffer*, SharedEvent*, uint64_t)> kEncodeSignal{"encodeSignalEvent:value:"};
inline constexpr Message<void(CommandBuffer*)> kCommit{"commit"};
inline constexpr Message<void(CommandBuffer*)> kWaitUntilCompleted{"waitUntilCompleted"};
inline constexpr Message<CommandBufferStatus(CommandBuffer*)> kStatus{"status"};
inline constexpr Message<Error*(CommandBuffer*)> kError{"error"};
inline constexpr Message<uint64_t(SharedEvent*)> kSignaledValue{"signaledValue"};
inline constexpr Message<bool(SharedEvent*, uint64_t, uint64_t)> kWaitUntilSignaled{"waitUntilSignaledValue:timeoutMS:"};

inline constexpr Message<void(ComputeCommandEncoder*, ComputePipelineState*)> kSetPipeline{"setComputePipelineState:"};
inline constexpr Message<void(ComputeCommandEncoder*, const void*, uint64_t, uint64_t)> kSetBytes{"setBytes:length:atIndex:"};
inline constexpr Message<void(ComputeCommandEncoder*, Size, Size)> kDispatchGroups{"dispatchThreadgroups:threadsPerThreadgroup:"};
inline constexpr Message<void(ComputeCommandEncoder*, BarrierScope)> kMemoryBarrier{"memoryBarrierWithScope:"};
inline constexpr Message<void(ComputeCommandEncoder*, Fence*)> kWaitForFence{"waitForFence:"};
inline constexpr Message<void(ComputeCommandEncoder*, Fence*)> kUpdateFence{"updateFence:"};
inline constexpr Message<void(ComputeCommandEncoder*)> kEndEncoding{"endEncoding"};
// clang-format on

// The caller owns both results.
extern "C" Array* MTLCopyAllDevices();
extern "C" Device* MTLCreateSystemDefaultDevice();

}  // namespace deltafin::mtl
