#include "plan/upgrades.h"

#include <algorithm>
#include <array>

#include "base/error.h"
#include "plan/form_choice.h"
#include "runtime/loaded_model.h"

namespace deltafin::plan {
namespace {

constexpr size_t kMostFurtherDrives = 4;
constexpr std::array kRamSteps = {32 * kGiB, 64 * kGiB, 128 * kGiB};
constexpr std::array kVramSteps = {8 * kGiB, 24 * kGiB};
constexpr double kLeastGainOfPlainExperts = 1.03;

// A Mac with more memory lets its GPU use more, and a GPU whose VRAM is a part of RAM gets it all.
Machine WithMoreRam(Machine machine, size_t bytes) {
  machine.ram_bytes += std::min(bytes, SIZE_MAX - machine.ram_bytes);
  for (Processor& processor : machine.processors) {
    processor.most_ram_bytes += std::min(bytes, SIZE_MAX - processor.most_ram_bytes);
  }
  Processor& first = machine.processors.front();
  if (first.kind == Processor::Kind::kVramFromRam && first.vram_bytes > 0)
    first.vram_bytes += bytes;
  return machine;
}

class UpgradeList {
 public:
  UpgradeList(const Forecast& forecast, const Job& job) : base_(forecast), job_(job) {}

  void AddDrives(double gb_s) {
    const std::unique_ptr<LoadedModel> model = LoadIfItFits(base_.machine);
    if (!model) return;
    Speeds speeds = base_.speeds;
    for (size_t count = 1; count <= kMostFurtherDrives; ++count) {
      speeds.read_bytes_s += gb_s * 1e9;
      Add({.drives = count, .drive_gb_s = gb_s}, ForecastTimes(*model, speeds, job_.workload));
    }
  }

  void AddMemory(Upgrade::Kind kind, size_t bytes, const Machine& machine) {
    Speeds speeds = base_.speeds;
    speeds.processors = SpeedsOf(machine, speeds.read_bytes_s).processors;
    if (const std::unique_ptr<LoadedModel> model = LoadIfItFits(machine))
      Add({.kind = kind, .added_bytes = bytes}, ForecastTimes(*model, speeds, job_.workload));
  }

  void AddForm(const Forecast& other) {
    const bool is_faster =
        other.expert_form == ExpertForm::kCoded
            ? IsCodingAClearGain(base_, other)
            : base_.token.seconds > kLeastGainOfPlainExperts * other.token.seconds;
    if (is_faster) Add({.kind = Upgrade::Kind::kExperts}, other);
  }

  std::vector<Upgrade> Take() { return std::move(upgrades_); }

 private:
  // A further GPU needs some RAM too, which the least budget does not have.
  std::unique_ptr<LoadedModel> LoadIfItFits(const Machine& machine) const {
    try {
      return LoadOnNominal(machine, job_);
    } catch (const Error& error) {
      if (error.kind() != ErrorKind::kOutOfMemory) throw;
      return nullptr;
    }
  }

  void Add(Upgrade upgrade, const Forecast& forecast) {
    upgrade.expert_form = forecast.expert_form;
    upgrade.varied_token_s = forecast.varied_token.seconds;
    upgrade.token_s = forecast.token.seconds;
    upgrade.first_token_s = forecast.prompt.seconds;
    upgrade.limit = FindLimit(forecast.token);
    upgrades_.push_back(upgrade);
  }

  const Forecast& base_;
  const Job& job_;
  std::vector<Upgrade> upgrades_;
};

}  // namespace

std::vector<Upgrade> ProjectUpgrades(const Forecast& forecast,
                                     const std::optional<Forecast>& other_form,
                                     const DrivePlan& drives, const Job& job) {
  UpgradeList list(forecast, job);
  if (other_form) list.AddForm(*other_form);
  list.AddDrives(std::ranges::max(drives.drives, {}, &PlannedDrive::gb_s).gb_s);
  const Machine& machine = forecast.machine;
  for (const size_t bytes : kRamSteps)
    list.AddMemory(Upgrade::Kind::kRam, bytes, WithMoreRam(machine, bytes));

  const Processor& first = machine.processors.front();
  if (first.kind != Processor::Kind::kCard) return list.Take();
  for (const size_t bytes : kVramSteps) {
    Machine larger = machine;
    larger.processors.front().vram_bytes += std::min(bytes, SIZE_MAX - first.vram_bytes);
    list.AddMemory(Upgrade::Kind::kVram, bytes, larger);
  }
  if (forecast.residency.tiers.size() <= kMaxGpus) {
    Machine wider = machine;
    wider.processors.insert(wider.processors.begin(), first);
    list.AddMemory(Upgrade::Kind::kGpu, first.vram_bytes, wider);
  }
  return list.Take();
}

}  // namespace deltafin::plan
