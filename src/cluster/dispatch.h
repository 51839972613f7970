#pragma once

// Which host runs an expert that several hold.

#include <span>
#include <vector>

#include "cluster/messages.h"

namespace deltafin::cluster {

// What running an expert on that many rows takes, in units of going through its weights once.
inline double WorkOf(double rows) { return 1 + rows / 8; }

// An expert that a layer needs.
struct ExpertTask {
  struct Home {
    size_t host = 0;
    Readiness readiness = Readiness::kOnDrives;
  };
  size_t rows = 1;
  std::vector<Home> homes;  // At least one.
};

struct HostCosts {
  double read_s = 0;  // For an expert.
  double work_s = 0;  // For a unit of WorkOf.
};

// For each chore, the home that would finish it first, given all else that the host has to do.
std::vector<size_t> Dispatch(std::span<const ExpertTask> tasks, std::span<const HostCosts> costs);

// Follows how fast each host is. One of which little is known counts as average, so that it gets
// work again after a slow spell.
class CostTracker {
 public:
  explicit CostTracker(size_t hosts) : reading_(hosts), running_(hosts) {}

  // Once for each host and layer.
  void Learn(size_t host, const Report& report);
  std::vector<HostCosts> Costs() const;

 private:
  std::vector<Effort> reading_, running_;
};

}  // namespace deltafin::cluster
