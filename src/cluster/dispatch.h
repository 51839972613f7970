#pragma once

#include <span>
#include <vector>

#include "cluster/messages.h"

namespace deltafin::cluster {

// The cost of running an expert on `rows` rows, in units of reading its weights from RAM once.
inline double WorkOf(double rows) { return 1 + rows / 8; }

// An expert that a layer needs, and the hosts that hold it.
struct ExpertTask {
  struct Replica {
    size_t host = 0;
    Readiness readiness = Readiness::kOnDrives;
  };
  size_t rows = 1;
  std::vector<Replica> replicas;  // At least one.
};

struct HostCosts {
  double read_s = 0;  // To read one expert from the drives.
  double work_s = 0;  // To compute one unit of WorkOf.
};

// Assigns each task to the replica's host that would finish it first, given that host's other work.
std::vector<size_t> Dispatch(std::span<const ExpertTask> tasks, std::span<const HostCosts> costs);

// Estimates each host's speed from its reports. A host with few recent reports counts as average,
// so that it gets work again after a slow spell.
class CostTracker {
 public:
  explicit CostTracker(size_t hosts) : reading_(hosts), running_(hosts) {}

  // Call once for each host and layer.
  void Learn(size_t host, const Report& report);
  std::vector<HostCosts> Costs() const;

 private:
  std::vector<TimedWork> reading_, running_;
};

}  // namespace deltafin::cluster
