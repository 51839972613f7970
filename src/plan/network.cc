#include "plan/network.h"

#include <algorithm>
#include <numeric>
#include <vector>

#include "base/random.h"
#include "base/sizes.h"
#include "cluster/dispatch.h"

namespace deltafin::plan {
namespace {

// Enough samples for an error of about 1%.
constexpr size_t kSampledExperts = 16'000;

std::vector<cluster::ExpertTask> DrawTasks(const Network& network, const LayerDemand& demand,
                                           std::vector<size_t>& experts, RandomStream& random) {
  std::vector<cluster::ExpertTask> tasks(demand.wanted);
  for (size_t index = 0; index < tasks.size(); ++index) {
    std::swap(experts[index], experts[index + random.NextBits() % (experts.size() - index)]);
    std::vector<cluster::ExpertTask::Replica>& replicas = tasks[index].replicas;
    replicas.resize(network.replicas);
    for (size_t replica = 0; replica < replicas.size(); ++replica)
      replicas[replica].host = (experts[index] + replica) % network.hosts;
    // An expert goes where it is cached, so only one of its replicas ever caches it.
    const double hit_rate = replicas[0].host == 0 ? demand.first_hit_rate : demand.other_hit_rate;
    if (random.NextUniform() < hit_rate) replicas[0].readiness = Readiness::kInMemory;
  }
  return tasks;
}

}  // namespace

LayerSpread ExpectSpread(const Network& network, const LayerDemand& demand) {
  const std::vector<cluster::HostCosts> costs = cluster::CostTracker(network.hosts).Costs();
  const size_t layers = DivideUp(kSampledExperts, demand.wanted);
  std::vector<size_t> experts(demand.experts);
  std::iota(experts.begin(), experts.end(), 0);
  RandomStream random(0, 0);
  LayerSpread spread;
  for (size_t layer = 0; layer < layers; ++layer) {
    const std::vector<cluster::ExpertTask> tasks = DrawTasks(network, demand, experts, random);
    const std::vector<size_t> hosts = cluster::Dispatch(tasks, costs);
    std::vector<double> runs(network.hosts), reads(network.hosts);
    for (size_t index = 0; index < tasks.size(); ++index) {
      const cluster::ExpertTask::Replica& keeper = tasks[index].replicas[0];
      ++runs[hosts[index]];
      if (keeper.host != hosts[index] || keeper.readiness != Readiness::kInMemory)
        ++reads[hosts[index]];
    }
    const double others =
        std::count_if(runs.begin() + 1, runs.end(), [](double count) { return count > 0; });
    spread.most_experts += std::ranges::max(runs) / layers;
    spread.most_reads += std::ranges::max(reads) / layers;
    spread.other_hosts += others / layers;
    spread.other_share += (1 - runs[0] / demand.wanted) / layers;
  }
  return spread;
}

}  // namespace deltafin::plan
