#pragma once

#include <filesystem>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "measure/child/invocation.h"
#include "measure/model/arm.h"
#include "measure/model/rig.h"
#include "measure/model/supply_rates.h"

namespace deltafin::measure {

struct ModelBenchmarkOptions {
  std::filesystem::path folder;      // The model's folder, or where the rig's pool goes.
  std::optional<size_t> rig_layers;  // Set to run on an EmulatedRig.
  std::vector<BenchmarkArm> arms;
  std::optional<size_t> runs;  // By default three, but one for an arm that takes long.
};

struct ArmReport {
  BenchmarkArm arm;       // As it ran: with the rig's pace, and its budgets scaled.
  double drive_gb_s = 0;  // The sum of its paces, or else the unpaced rate.
  std::vector<ArmRun> runs;
  double link_gb_s = 0;  // The rate of the fastest link, or the arm's pace if that is lower.
  ExpertForm experts = ExpertForm::kPlain;
};

struct ModelReport {
  ModelConfig config;
  bool is_rig = false;
  SupplyRates supply;  // The best of the arms' GPUs, or else the CPU's.
  double start_s = 0;  // Until the first arm began.
  std::vector<ArmReport> arms;
};

// Gives an arm the rig's defaults, and scales its budgets to the layers.
BenchmarkArm FitToRig(BenchmarkArm arm, size_t layers);

// Times a whole model in each arm, each run in a measuring child. `invocation` must bring the child
// to ServeModelBenchmark, with the same options.
ModelReport BenchmarkModel(const ModelBenchmarkOptions& options, const Invocation& invocation);
[[noreturn]] void ServeModelBenchmark(const ModelBenchmarkOptions& options, int parent_socket);

// The order of the arms in a round. It alternates, so that a drifting machine favours none.
std::vector<size_t> OrderOfRound(size_t arms, size_t round);

// Runs of one prompt must give the same tokens and logit bytes on any device, unless
// only one of them rounds the spine. Describes the first two that do not.
std::optional<std::string> FindDisagreement(std::span<const ArmReport> arms);

}  // namespace deltafin::measure
