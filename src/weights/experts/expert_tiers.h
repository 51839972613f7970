#pragma once

#include <span>

#include "weights/experts/expert_transfers.h"
#include "weights/sharing/work_sharing.h"

namespace deltafin {

// Sets the tier in which each of a layer's experts will run, in a pass that processors share.
//
// An expert in a GPU's VRAM runs there, and so does one that the cache would keep there. The links
// and the CPU share the rest. List first those that will be in RAM first: they go to the slower of
// the two, since the drives have nothing sure to read while the last one runs.
void ChooseExpertTiers(std::span<ExpertUse* const> uses, TieredCache& cache, WorkSharing& sharing);

}  // namespace deltafin
