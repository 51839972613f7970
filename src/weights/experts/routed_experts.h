#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <span>
#include <vector>

#include "base/cancellation.h"
#include "compute/backend.h"
#include "weights/experts/row_run.h"

namespace deltafin {

// One layer's work for its routed experts.
struct ExpertCall {
  size_t layer = 0;
  std::span<const uint32_t> routes;  // top_k experts for each row.
  std::span<const RowRun> runs;      // Whose rows they are.
  // Gives top_k likely experts of the next layer for each row, best first, or none. Only a hint. It
  // takes time, so it runs at most once: after the experts have been asked for, before
  // `make_inputs`.
  std::function<std::vector<uint32_t>()> guesses;
  Rows inputs;
  Rows outputs;  // One for each route. The caller sums them, so that the order is fixed.
  // Each runs once, in this order, as soon as the experts have been asked for. `inputs` are ready
  // only after the first, and `outputs` may be written only after the second.
  std::function<void()> make_inputs;
  std::function<void()> meanwhile;
  const Cancellation* cancellation = nullptr;

  // For a host that does only a part of the work. It runs, and reads ahead, only the experts that
  // are its own. Those of the next layer are known once `guesses` has run.
  std::function<bool(size_t expert_number)> is_own;
  // If set, it is given the experts as they are ready, and `inputs` and `outputs` are not used.
  std::function<void(std::span<const ExpertJob>)> run_jobs;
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
