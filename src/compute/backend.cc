#include "compute/backend.h"

#include <algorithm>
#include <utility>

#include "base/error.h"

namespace deltafin {

void Backend::AddPartner(std::unique_ptr<Backend> partner) {
  DELTAFIN_ASSERT(!works_in_ram() && partner->memory() == memory_ && partner->partners_.empty());
  const auto in_ram = std::ranges::find_if(partners_, &Backend::works_in_ram);
  DELTAFIN_ASSERT(partner->works_in_ram() ? in_ram == partners_.end() : tiers().size() <= kMaxGpus);
  traits_.description += " + " + partner->Describe();
  traits_.pins_ram |= partner->traits().pins_ram;
  traits_.driver_ram_bytes += partner->traits().driver_ram_bytes;
  partners_.insert(in_ram, std::move(partner));
}

std::vector<MemoryPool*> Backend::tiers() const {
  std::vector pools = {&pool_};
  for (const auto& partner : partners_) pools.push_back(&partner->pool());
  if (pools.back() != &ram()) pools.push_back(&ram());
  return pools;
}

Backend* Backend::ProcessorOf(size_t tier) {
  if (tier == 0) return this;
  return tier <= partners_.size() ? partners_[tier - 1].get() : nullptr;
}

const Backend* Backend::ProcessorOf(size_t tier) const {
  if (tier == 0) return this;
  return tier <= partners_.size() ? partners_[tier - 1].get() : nullptr;
}

}  // namespace deltafin
