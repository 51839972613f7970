#include "cluster/dispatch.h"

#include <algorithm>
#include <tuple>

namespace deltafin::cluster {
namespace {

// Of a read that began as a guess. It is below 1, so that no other host reads the expert as well.
constexpr double kShareLeftOfArriving = 0.5;

// About a token of K3's is remembered.
constexpr double kFadePerLayer = 0.99;
// A host's record starts as if it had done this much at the average cost, and the average as if all
// had done it at the usual.
constexpr double kBorrowedAmount = 4;
constexpr HostCosts kUsualCosts = {.read_s = 3e-3, .work_s = 3e-4};

double CostAt(const ExpertTask::Home& home, size_t rows, const HostCosts& costs) {
  const double work_s = WorkOf(rows) * costs.work_s;
  if (home.readiness == Readiness::kInMemory) return work_s;
  return work_s +
         costs.read_s * (home.readiness == Readiness::kArriving ? kShareLeftOfArriving : 1);
}

// Those that are in memory go first, since anywhere else they would be read and cached again. Then
// come those with the least choice, and the largest.
std::vector<size_t> OrderTasks(std::span<const ExpertTask> tasks) {
  std::vector<std::tuple<int, size_t, size_t, size_t>> keys;
  keys.reserve(tasks.size());
  for (const ExpertTask& task : tasks) {
    const Readiness best = std::ranges::max(task.homes, {}, &ExpertTask::Home::readiness).readiness;
    keys.emplace_back(-static_cast<int>(best), task.homes.size(), SIZE_MAX - task.rows,
                      keys.size());
  }
  std::ranges::sort(keys);
  std::vector<size_t> order(keys.size());
  std::ranges::transform(keys, order.begin(), [](const auto& key) { return std::get<3>(key); });
  return order;
}

std::vector<double> SecondsEach(std::span<const Effort> efforts, double usual_s) {
  const auto blend = [](const Effort& effort, double expected_s) {
    return (effort.seconds + kBorrowedAmount * expected_s) / (effort.amount + kBorrowedAmount);
  };
  Effort total;
  for (const Effort& effort : efforts)
    total = {total.amount + effort.amount, total.seconds + effort.seconds};
  std::vector<double> seconds(efforts.size());
  std::ranges::transform(efforts, seconds.begin(), [&](const Effort& effort) {
    return blend(effort, blend(total, usual_s));
  });
  return seconds;
}

void Fade(Effort& record, const Effort& latest) {
  record = {record.amount * kFadePerLayer + latest.amount,
            record.seconds * kFadePerLayer + latest.seconds};
}

}  // namespace

std::vector<size_t> Dispatch(std::span<const ExpertTask> tasks, std::span<const HostCosts> costs) {
  std::vector<size_t> hosts(tasks.size());
  std::vector<double> busy_s(costs.size());
  for (const size_t index : OrderTasks(tasks)) {
    const ExpertTask& task = tasks[index];
    const auto finish_s = [&](const ExpertTask::Home& home) {
      return busy_s[home.host] + CostAt(home, task.rows, costs[home.host]);
    };
    const ExpertTask::Home home = std::ranges::min(task.homes, {}, finish_s);
    busy_s[home.host] = finish_s(home);
    hosts[index] = home.host;
  }
  return hosts;
}

void CostTracker::Learn(size_t host, const Report& report) {
  Fade(reading_[host], report.reading);
  Fade(running_[host], report.running);
}

std::vector<HostCosts> CostTracker::Costs() const {
  const std::vector<double> read_s = SecondsEach(reading_, kUsualCosts.read_s);
  const std::vector<double> work_s = SecondsEach(running_, kUsualCosts.work_s);
  std::vector<HostCosts> costs(read_s.size());
  for (size_t host = 0; host < costs.size(); ++host) costs[host] = {read_s[host], work_s[host]};
  return costs;
}

}  // namespace deltafin::cluster
