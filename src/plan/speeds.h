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

// Each of those that hold no spine. Their drives are as fast as rank 0's.
struct OtherHosts {
  size_t cached_experts = 0;
  std::shared_ptr<const Speeds> speeds;  // Of all experts, if they do not run where the spine does.
};

// How fast a machine does each part of a pass. What it never has to do is infinitely fast.
struct Speeds {
  static constexpr double kInstant = std::numeric_limits<double>::infinity();
  // One row is bound by memory, and the last of these by arithmetic.
  static constexpr std::array<size_t, 3> kRowCounts = {1, 8, 64};

  // Seconds for each weight of a product, at those row counts. BF16 is always there.
  std::map<Encoding, std::array<double, kRowCounts.size()>> products;
  double call_s = 0;  // What the smallest product takes.
  double upload_bytes_s = kInstant;
  double new_memory_bytes_s = kInstant;  // Taking RAM from the system.
  double recoded_weights_s = kInstant;   // Turning the stored spine into the form that is kept.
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
  size_t room_bytes = 0;  // The RAM that it may take. It always takes a few rows of weights.
};

// All but the drives' rate, on random weights as wide as the model's. It takes about a second.
Speeds MeasureSpeeds(Backend& backend, const Catalog& catalog, const SpeedTest& test);

}  // namespace deltafin::plan
