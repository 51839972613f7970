#include "weights/experts/expert_transfers.h"

#include <utility>

namespace deltafin {

ExpertCounts& ExpertCounts::operator+=(const ExpertCounts& other) {
  for (const auto count :
       {&ExpertCounts::uses, &ExpertCounts::hits, &ExpertCounts::reads, &ExpertCounts::bytes_read,
        &ExpertCounts::prefetches, &ExpertCounts::prefetches_used}) {
    this->*count += other.*count;
  }
  return *this;
}

bool ExpertTransfers::TryToAssign(ExpertUse& use) {
  return cache_.TakeStagingSlot(use.lease, use.tier);
}

bool ExpertTransfers::IsAssigned(const ExpertUse& use) const {
  return use.lease.HasSlotIn(use.tier);
}

void ExpertTransfers::Start(ExpertUse& use, io::Urgency urgency) {
  use.transfer = loader_.Start(use.stored, cache_.DestinationOf(use.lease), urgency);
}

void ExpertTransfers::AddUpload(ExpertUse& use) {
  loader_.AddUpload(use.transfer, cache_.DestinationOf(use.lease));
}

std::exception_ptr ExpertTransfers::Await(ExpertUse& use) {
  std::exception_ptr error = loader_.Wait(std::exchange(use.transfer, nullptr));
  if (!error && cache_.NeedsRead(use.lease)) {
    use.lease.is_read = true;
    ++counts_.reads;
    counts_.bytes_read += use.stored.stored_bytes();
  }
  return error;
}

void ExpertTransfers::Drop(ExpertUses uses) noexcept {
  for (const ExpertUse& use : uses) {
    if (use.transfer) loader_.Cancel(use.transfer);
  }
  for (ExpertUse& use : uses) {
    if (use.transfer) Await(use);
    cache_.ReleaseUnfilled(use.lease);
  }
}

}  // namespace deltafin
