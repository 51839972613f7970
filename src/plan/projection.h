#pragma once

// Forecasts for hardware that is not here.

#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

#include "plan/drive_plan.h"
#include "plan/forecast.h"
#include "tensor/spine_form.h"

namespace deltafin::plan {

// What is to run on the hardware.
struct Job {
  const Catalog& catalog;
  Workload workload;
  SpineForm spine = SpineForm::kExact;
  size_t expert_cache_bytes = SIZE_MAX;
};

// Lets the engine place the model in the machine's budgets, on a nominal back end. Throws what
// loading would for too small a budget.
std::unique_ptr<LoadedModel> LoadOnNominal(const Machine& machine, const Job& job);

// `others` is the machine as the other ranks of a job use it, if there are any.
Forecast Project(const Machine& machine, const std::optional<Machine>& others, const Job& job,
                 double read_bytes_s);

// Carries speeds that were found for `catalog` over to a job whose experts have another size, of
// which the other hosts cache another number.
Speeds SpeedsForJob(Speeds speeds, const Catalog& catalog, const Job& job);

// A forecast for `job`, made again with experts of that form.
Forecast ProjectForm(ExpertForm form, const Forecast& forecast, const Job& job);

}  // namespace deltafin::plan
