#pragma once

// What running a model on this machine, or on a stated one, would be like.

#include <optional>
#include <string>
#include <vector>

#include "engine/options.h"
#include "engine/planning/machine_file.h"
#include "plan/drive_plan.h"
#include "plan/form_choice.h"
#include "plan/upgrades.h"

namespace deltafin {

struct PlanRequest {
  EngineOptions engine;
  // The model to plan for if `engine.model` is empty.
  std::string config_json;
  // With drives, the plan is for a store on them, whatever form the model has now. A plan from a
  // config alone needs some, or else takes the config's own folder.
  std::vector<io::DriveChoice> drives;
  // With a machine, the plan is a projection for a store on its drives, and `drives` is not used.
  std::optional<StatedMachine> machine;
  // With kAuto, a store keeps its form, and a new one gets the form that setup would choose.
  ExpertChoice experts = ExpertChoice::kAuto;
  // For a plan from a config alone, the form that the store has now, which a tie leaves as it is.
  ExpertForm present_experts = ExpertForm::kPlain;
  bool wants_upgrades = false;
  std::optional<size_t> context;
  std::optional<size_t> prompt_tokens;
  // The plan is for rank 0, and the other hosts have drives, RAM and cores like it. Without a
  // number of hosts it is one, or for a store with a share the number of its parts.
  std::optional<size_t> hosts;
  plan::Network network;
};

struct Plan {
  enum class Source { kCheckpoint, kStore, kFutureStore };

  Source source = Source::kFutureStore;
  ModelConfig config;
  uint64_t checkpoint_bytes = 0;
  plan::DrivePlan drives;
  plan::Workload workload;
  std::vector<plan::Forecast> forecasts;  // The device that would be taken is the first.
  // The same device with the other form of experts, unless that can gain nothing or does not fit.
  std::optional<plan::Forecast> other_form;
  plan::FormChoice form_choice;  // What `setup --experts auto` would choose.
  std::vector<plan::Upgrade> upgrades;
  std::vector<std::string> notes;  // Where the plan is not for what was asked, or may mislead.
};

// Measures and predicts. It takes a few seconds, and leaves nothing on any drive. A checkpoint that
// lacks files is planned for from its config. Throws kUsage for a context that the model cannot
// have, and whatever running would for too small a budget.
Plan MakePlan(const PlanRequest& request);

}  // namespace deltafin
