#pragma once

#include <cstddef>
#include <limits>

#include "base/system/memory_pressure.h"

namespace deltafin {

// Decides how much of a budget is withheld from the weights for the system's sake. It is only
// arithmetic: it gives way at once, and takes the memory again slowly.
class PressurePolicy {
 public:
  // The time without a shortage before any memory is taken again. It doubles, up to the longest,
  // whenever a shortage follows upon that.
  static constexpr double kFirstWaitS = 60;
  static constexpr double kLongestWaitS = 32 * kFirstWaitS;
  // It is then taken in steps of a sixteenth of the budget.
  static constexpr double kStepIntervalS = 10;
  static constexpr size_t kStepsPerBudget = 16;

  struct Use {
    size_t budget_bytes = 0;
    size_t weight_bytes = 0;  // Resident weights, which could be freed.
    size_t spare_bytes = 0;
    size_t withheld_bytes = 0;  // Less than wanted_bytes() if requests need the memory.
  };

  void Update(double now_s, const MemoryPressure& pressure, const Use& use);
  size_t wanted_bytes() const { return wanted_bytes_; }

 private:
  void GiveWay(double now_s, size_t shortage_bytes, const Use& use);
  void TakeAgain(double now_s, size_t room_bytes, const Use& use);

  static constexpr double kNever = -std::numeric_limits<double>::infinity();

  size_t wanted_bytes_ = 0;
  size_t shortages_in_a_row_ = 0;
  double wait_s_ = kFirstWaitS;
  double next_step_s_ = 0;
  double last_step_s_ = kNever;  // Since the last shortage.
};

}  // namespace deltafin
