#include "cluster/dispatch.h"

#include <algorithm>
#include <tuple>

namespace deltafin::cluster {
namespace {

// The share of a prefetch taken to be unread. Below 1, so that no other host reads the expert too.
constexpr double kShareLeftOfArriving = 0.5;

// Timings are remembered for about one token of K3.
constexpr double kFadePerLayer = 0.99;
// A host's record is blended with this much work at the hosts' average cost, and that average with
// this much at kUsualCosts.
constexpr double kBorrowedAmount = 4;
constexpr HostCosts kUsualCosts = {.read_s = 3e-3, .work_s = 3e-4};

double CostAt(const ExpertTask::Replica& replica, size_t rows, const HostCosts& costs) {
  const double work_s = WorkOf(rows) * costs.work_s;
  if (replica.readiness == Readiness::kInMemory) return work_s;
  return work_s +
         costs.read_s * (replica.readiness == Readiness::kArriving ? kShareLeftOfArriving : 1);
}

// Cached experts are assigned first, since any other host would read and cache them again. Next
// come the experts with the fewest replicas, and then those with the most rows.
std::vector<size_t> OrderTasks(std::span<const ExpertTask> tasks) {
  std::vector<std::tuple<int, size_t, size_t, size_t>> keys;
  keys.reserve(tasks.size());
  for (const ExpertTask& task : tasks) {
    const Readiness best =
        std::ranges::max(task.replicas, {}, &ExpertTask::Replica::readiness).readiness;
    keys.emplace_back(-static_cast<int>(best), task.replicas.size(), SIZE_MAX - task.rows,
                      keys.size());
  }
  std::ranges::sort(keys);
  std::vector<size_t> order(keys.size());
  std::ranges::transform(keys, order.begin(), [](const auto& key) { return std::get<3>(key); });
  return order;
}

std::vector<double> SecondsEach(std::span<const TimedWork> records, double usual_s) {
  const auto blend = [](const TimedWork& work, double expected_s) {
    return (work.seconds + kBorrowedAmount * expected_s) / (work.amount + kBorrowedAmount);
  };
  TimedWork total;
  for (const TimedWork& work : records)
    total = {total.amount + work.amount, total.seconds + work.seconds};
  std::vector<double> seconds(records.size());
  std::ranges::transform(records, seconds.begin(),
                         [&](const TimedWork& work) { return blend(work, blend(total, usual_s)); });
  return seconds;
}

void Fade(TimedWork& record, const TimedWork& latest) {
  record = {record.amount * kFadePerLayer + latest.amount,
            record.seconds * kFadePerLayer + latest.seconds};
}

}  // namespace

std::vector<size_t> Dispatch(std::span<const ExpertTask> tasks, std::span<const HostCosts> costs) {
  std::vector<size_t> hosts(tasks.size());
  std::vector<double> busy_s(costs.size());
  for (const size_t index : OrderTasks(tasks)) {
    const ExpertTask& task = tasks[index];
    const auto finish_s = [&](const ExpertTask::Replica& replica) {
      return busy_s[replica.host] + CostAt(replica, task.rows, costs[replica.host]);
    };
    const ExpertTask::Replica replica = std::ranges::min(task.replicas, {}, finish_s);
    busy_s[replica.host] = finish_s(replica);
    hosts[index] = replica.host;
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
