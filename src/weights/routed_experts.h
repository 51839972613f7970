#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <span>

#include "base/cancellation.h"
#include "compute/views.h"

namespace deltafin {

// One layer's work for its routed experts.
struct ExpertCall {
  size_t layer = 0;
  std::span<const uint32_t> routes;   // top_k experts for each row.
  std::span<const uint32_t> guesses;  // Experts of the next layer, likeliest first. Only a hint.
  Rows inputs;
  Rows outputs;  // One for each route. The caller sums them, so that the order is fixed.
  // Runs once, as soon as the experts have been asked for. `inputs` are ready only after it.
  std::function<void()> meanwhile;
  const Cancellation* cancellation = nullptr;
};

// Whoever holds the routed experts.
class RoutedExperts {
 public:
  virtual ~RoutedExperts() = default;
  // Reads each expert at most once. After a failure nothing is in flight, and it can be called
  // again.
  virtual void Run(const ExpertCall& call) = 0;
};

}  // namespace deltafin
