#pragma once

#include <array>
#include <cstddef>
#include <limits>
#include <map>
#include <memory>

#include "plan/network.h"
#include "tensor/matrix.h"
#include "tensor/spine_form.h"

namespace deltafin {
class Backend;
struct Catalog;
}  // namespace deltafin

namespace deltafin::plan {

struct Speeds;

// Each host but rank 0. They hold no spine, and their drives are as fast as rank 0's.
struct OtherHosts {
  size_t cached_experts = 0;
  std::shared_ptr<const Speeds> speeds;  // Set if their device is not rank 0's.
};

// How fast a machine does each part of a pass. What it never has to do is infinitely fast.
struct Speeds {
  static constexpr double kInstant = std::numeric_limits<double>::infinity();
  // A product of one row is bound by memory, and one of 64 by arithmetic.
  static constexpr std::array<size_t, 3> kRowCounts = {1, 8, 64};

  // Seconds for each weight of a product, at each of kRowCounts. BF16 is always there.
  std::map<Encoding, std::array<double, kRowCounts.size()>> products;
  double call_s = 0;  // The fixed cost of a call: the time of the smallest product.
  double wait_s = 0;  // What it adds to wait for a GPU's result.
  double upload_bytes_s = kInstant;
  double new_memory_bytes_s = kInstant;  // Taking RAM from the system.
  double recoded_weights_s = kInstant;   // Converting the stored spine to its resident encoding.
  double read_bytes_s = kInstant;        // All drives together.
  Network network;
  OtherHosts others;

  // The seconds that a product takes, beyond call_s.
  double Multiply(const MatrixShape& weights, double rows) const;
  double MultiplyAddsPerSecond() const;
};

struct SpeedTest {
  SpineForm spine = SpineForm::kExact;
  size_t threads = 1;     // The back end's.
  size_t room_bytes = 0;  // The test's RAM limit. It always takes a few rows of weights.
};

// Measures all but the drives' rate, in about a second, on random weights as wide as the model's.
Speeds MeasureSpeeds(Backend& backend, const Catalog& catalog, const SpeedTest& test);

}  // namespace deltafin::plan
