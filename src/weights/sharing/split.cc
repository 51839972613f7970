#include "weights/sharing/split.h"

#include <algorithm>

namespace deltafin {

namespace {

// The spine can be uploaded ahead, and experts only once they are chosen. So experts must cost the
// CPU clearly more, for the same time on the link.
constexpr double kLeastAdvantage = 1.25;

bool SparesCpuMore(const Cost& experts, const Cost& spine) {
  return experts.cpu_s * spine.link_s >= kLeastAdvantage * spine.cpu_s * experts.link_s;
}

double LinkShareWithin(const Cost& cost, double room_s) {
  return room_s >= cost.link_s ? 1 : room_s <= 0 ? 0 : room_s / cost.link_s;
}

LinkShares PutExpertsFirst(const RamWork& work) {
  const auto& [exposed, overlapped, experts, read_s] = work;
  // The exposed spine keeps its place only if the drives would hide all the rest on the CPU, even
  // at half speed, as it checks their reads meanwhile.
  const double ahead_s = 2 * (overlapped.cpu_s + experts.cpu_s) < read_s ? exposed.link_s : 0;
  const double room_s = read_s - exposed.link_s;
  return {.overlapped = std::max(1 - CpuShareOf(overlapped, -exposed.link_s - experts.link_s),
                                 LinkShareWithin(overlapped, room_s - experts.link_s)),
          .experts = std::max(1 - CpuShareOf(experts, overlapped.cpu_s - ahead_s),
                              LinkShareWithin(experts, room_s))};
}

}  // namespace

LinkShares Balance(const RamWork& work) {
  if (SparesCpuMore(work.experts, work.overlapped)) return PutExpertsFirst(work);
  return {.overlapped = 1 - CpuShareOf(work.overlapped, work.experts.cpu_s - work.exposed.link_s),
          .experts = 1 - CpuShareOf(work.experts, -work.exposed.link_s - work.overlapped.link_s)};
}

double CpuShareOf(const Cost& unsent, double cpu_later_s) {
  const double lag_s = unsent.link_s - cpu_later_s;
  if (lag_s <= 0) return 0;
  return lag_s / std::max(lag_s, unsent.link_s + unsent.cpu_s);
}

}  // namespace deltafin
