#pragma once

// The states of the classes that several parts of the stand-in share.

#include <atomic>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "compute/gpu/metal/shaders/shaders.h"
#include "compute/gpu/metal/stand_in/runtime.h"

namespace deltafin::metal::stand_in {

template <>
struct StateOf<mtl::String> final : State {
  explicit StateOf(std::string words) : text(std::move(words)) {}
  std::string text;
};

template <>
struct StateOf<mtl::Error> final : State {
  explicit StateOf(std::string words) : text(std::move(words)) {}
  std::string text;
};

template <>
struct StateOf<mtl::Array> final : State {
  std::vector<mtl::Object*> objects;
};

template <>
struct StateOf<mtl::ComputePipelineState> final : State {
  explicit StateOf(const Shader* compiled) : shader(compiled) {}
  const Shader* shader;
};

size_t WorkingSetBytes();
// Whether the pose has `prefix` and the kernel's name as a word.
bool PosesFor(std::string_view prefix, const Shader& shader);

// A buffer's memory, which may outlast the buffer in a command buffer's list.
struct Allocation {
  DeviceMemory::Region region;
  std::atomic<size_t> sets = 0;  // That hold it, by their last commit.
};

// Whether a command buffer that was committed with the set has yet to end.
bool IsInUse(mtl::ResidencySet* set);
// What the set held at its last commit.
std::vector<std::shared_ptr<const Allocation>> ListResident(mtl::ResidencySet* set);

}  // namespace deltafin::metal::stand_in
