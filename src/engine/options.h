#pragma once

#include <filesystem>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "compute/devices.h"
#include "draft/options.h"
#include "tensor/layer_shapes.h"
#include "tensor/spine_form.h"

namespace deltafin {

namespace cluster {
class Link;
}

// The engine's flags. Those left empty are fitted to the machine.
struct EngineOptions {
  std::filesystem::path model;
  Device device;
  std::span<const Driver* const> gpu_drivers = GpuDrivers();  // Where `auto` looks.
  std::optional<size_t> threads;
  std::optional<size_t> ram_bytes;
  std::optional<size_t> vram_bytes;
  std::optional<size_t> expert_cache_bytes;
  SpineForm spine = SpineForm::kExact;
  CacheType cache_type = CacheType::kF32;
  std::vector<double> pace_gb_s;  // For each drive, to emulate slower ones.
  size_t context = 1;             // The longest sequence that is sure to come.
  // What the caller will take after loading, of a RAM budget of that size.
  std::function<size_t(size_t ram_bytes)> caller_bytes;

  draft::DraftOptions draft;
  std::optional<size_t> parallel;   // The most requests that share a pass.
  size_t most_requests = SIZE_MAX;  // How many requests will ever come.

  std::optional<std::filesystem::path> cache_dir;
  bool no_prefix_cache = false;
  size_t prefix_cache_bytes = 32'000'000'000;  // On disk.

  // These apply under mpirun.
  std::optional<Device> expert_device;  // Of each rank but rank 0, in place of `device`.
  double rank_timeout_s = 30;
  // TakeRank sets these.
  std::shared_ptr<cluster::Link> link;
  std::optional<size_t> ram_share_bytes;  // Of the default budget, if the host has several ranks.
  size_t ranks_on_gpu = 1;
};

inline bool IsExact(SpineForm spine, CacheType cache_type) {
  return spine != SpineForm::kInt8 && cache_type == CacheType::kF32;
}

}  // namespace deltafin
