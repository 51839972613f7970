#include "weights/pressure/pressure_policy.h"

#include <algorithm>

namespace deltafin {

void PressurePolicy::Update(double now_s, const MemoryPressure& pressure, const Use& use) {
  if (pressure.shortage_bytes > 0) return GiveWay(now_s, pressure.shortage_bytes, use);
  shortages_in_a_row_ = 0;
  if (now_s >= next_step_s_) TakeAgain(now_s, pressure.room_bytes, use);
}

void PressurePolicy::GiveWay(double now_s, size_t shortage_bytes, const Use& use) {
  // A shortage that comes back at every look is a program that grows, so the steps double.
  constexpr size_t kMostDoublings = 3;
  const size_t step_bytes = shortage_bytes << std::min(shortages_in_a_row_++, kMostDoublings);
  // What is spare is withheld too, or the weights would move into it.
  wanted_bytes_ = std::max(
      wanted_bytes_, use.withheld_bytes + use.spare_bytes + std::min(step_bytes, use.weight_bytes));

  if (last_step_s_ != kNever) {
    const bool is_relapse = now_s - last_step_s_ < kLongestWaitS;
    wait_s_ = is_relapse ? std::min(2 * wait_s_, kLongestWaitS) : kFirstWaitS;
  }
  last_step_s_ = kNever;
  next_step_s_ = now_s + wait_s_;
}

// The system does not see what is spare until weights fill it, so that comes off its room.
void PressurePolicy::TakeAgain(double now_s, size_t room_bytes, const Use& use) {
  const size_t step_bytes = std::min({wanted_bytes_, use.budget_bytes / kStepsPerBudget,
                                      room_bytes - std::min(room_bytes, use.spare_bytes)});
  if (step_bytes == 0) return;
  wanted_bytes_ -= step_bytes;
  last_step_s_ = now_s;
  next_step_s_ = now_s + kStepIntervalS;
}

}  // namespace deltafin
