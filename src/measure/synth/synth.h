#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <string>

#include "base/cancellation.h"
#include "format/config/config.h"

namespace deltafin::measure {

struct SynthSize {
  size_t layers = 4;
  size_t experts = 32;
  size_t vocab = 4096;
  ModelFamily family = ModelFamily::kK3;  // Or kK31.
};

// K3's or K3.1's config.json with those counts in place of its own. Every width is the real one.
std::string SyntheticK3Config(const SynthSize& size);

struct SynthOptions {
  uint64_t seed = 0;
  size_t threads = 1;
  const Cancellation* cancellation = nullptr;
  std::function<void(uint64_t bytes_done, uint64_t bytes)> on_progress;
};

// Writes a checkpoint with random weights for that config, laid out as K3 is released, and returns
// its size. The bytes depend on the config and the seed alone. The folder must be new or empty, and
// is left so on failure.
uint64_t WriteSyntheticCheckpoint(const std::filesystem::path& folder,
                                  const std::string& config_json, const SynthOptions& options);

}  // namespace deltafin::measure
