#pragma once

// The rates of any back end's heavy operations, taken through its interface alone.

#include <cstddef>
#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#include "compute/backend.h"
#include "compute/devices.h"

namespace deltafin::measure {

struct OperationSpeed {
  std::string operation;  // "matmul", "experts", "decoding", "kda" or "attention"
  std::string weights;    // A product's encoding, as KernelSpeed names it. Otherwise empty.
  std::string shape;      // In words, as it was timed.
  size_t rows = 0;
  bool is_reduced = false;  // It is smaller than K3's, for lack of time or memory.
  double seconds = 0;
  double gb_s = 0;  // Of a coded expert, only the coded bytes count.
  double gmac_s = 0;
};

// Each figure is a median, and includes the launches.
struct DeviceSpeeds {
  std::string device;
  size_t working_set_bytes = 0;
  double copy_gb_s = 0;     // Read and written by Backend::Copy.
  double round_trip_s = 0;  // To queue a tiny operation, submit it, and wait.
  std::vector<OperationSpeed> kernels;
};

struct DeviceBenchmarkOptions {
  // A device that would take longer gets smaller operations. The smallest are always timed.
  double seconds = 60;
  double queue_s = 0.05;         // Of each sample: long enough for a GPU's clock to rise.
  size_t most_bytes = SIZE_MAX;  // Of the working set, which is 2.2 GB if there is room.
  // Optional. It is called before each measurement, with those so far.
  std::function<void(const DeviceSpeeds&, double share_done, const std::string& next)> progress;
};

// The back end must take rows of kK3WidestRow. Throws kOutOfMemory and kDevice.
DeviceSpeeds BenchmarkDevice(Backend& backend, const DeviceBenchmarkOptions& options);
DeviceSpeeds BenchmarkDevice(const Device& device, const DeviceBenchmarkOptions& options);

std::string FormatAsTable(const DeviceSpeeds& speeds);

}  // namespace deltafin::measure
