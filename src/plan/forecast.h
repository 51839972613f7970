#pragma once

#include <cstddef>
#include <string>

#include "compute/devices.h"
#include "open/expert_form.h"
#include "plan/machine.h"
#include "plan/pass_time.h"
#include "plan/sharing.h"

namespace deltafin {
class LoadedModel;
}

namespace deltafin::plan {

inline constexpr size_t kUsualPromptTokens = 512;

struct Workload {
  size_t prompt_tokens = 1;
  size_t context = 1;  // The length at which decoding is predicted. At least the prompt's.
  Network network;
};

struct Forecast {
  std::string device;  // The back end's description of itself.
  Device choice;       // The --device that gives this forecast. ForecastDevices sets it.
  Machine machine;     // What it is for. The caller of MakeForecast sets it.
  Speeds speeds;
  Residency residency;  // While decoding.
  ExpertForm expert_form = ExpertForm::kPlain;
  size_t stored_expert_bytes = 0;  // What is read for one.
  double hit_rate = 0;
  size_t cached_experts = 0;         // On all hosts.
  size_t streamed_expert_bytes = 0;  // What a token reads of the others, on all hosts.
  size_t longest_context = 0;
  // The longest context that evicts none of the resident spine.
  size_t longest_context_at_full_speed = 0;
  size_t prompt_passes = 0;
  PassTime prompt;  // From the end of loading to the first token.
  PassTime token;   // With warm caches.
  // The figures above are for a chat's routes, and these for varied ones.
  double varied_hit_rate = 0;
  PassTime varied_token;
  Sharing sharing;

  // The time for the prompt and a reply of a usual length. Devices are compared by it.
  double RequestSeconds() const;
};

// Predicts speeds by planning each pass's memory, without reading weights. The model must be newly
// loaded, with room for the workload's context, and is left so.
Forecast MakeForecast(LoadedModel& model, const Speeds& speeds, const Workload& workload);
// Only the residency, the cache's figures and the times, which is much quicker.
Forecast ForecastTimes(LoadedModel& model, const Speeds& speeds, const Workload& workload);

}  // namespace deltafin::plan
