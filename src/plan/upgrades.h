#pragma once

#include <cstddef>
#include <optional>
#include <vector>

#include "plan/projection.h"

namespace deltafin::plan {

// One change to a machine, and the forecast with it.
struct Upgrade {
  enum class Kind { kDrives, kRam, kVram, kGpu, kExperts };

  Kind kind = Kind::kDrives;
  size_t drives = 0;       // How many are added,
  double drive_gb_s = 0;   // and the rate of each.
  size_t added_bytes = 0;  // Of RAM, of the first GPU's VRAM, or on a further GPU like it.
  ExpertForm expert_form = ExpertForm::kPlain;
  double token_s = 0;
  double varied_token_s = 0;
  double first_token_s = 0;
  Limit limit = Limit::kCompute;  // Of decoding.
};

// Projects further drives like the fastest, and more of each memory, on the forecast's device. With
// several hosts, all get the drives, and rank 0 alone the memory. The forecast for the other form
// of experts is listed if it is clearly faster.
std::vector<Upgrade> ProjectUpgrades(const Forecast& forecast,
                                     const std::optional<Forecast>& other_form,
                                     const DrivePlan& drives, const Job& job);

}  // namespace deltafin::plan
