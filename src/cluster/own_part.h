#pragma once

#include "cluster/messages.h"

namespace deltafin::cluster {

// The routed layer that comes so many after that one, going round from the last to the first.
size_t RoutedLayerAfter(const ModelConfig& config, size_t layer, size_t steps);

// Runs a rank's part of a layer, and measures it. The call has `is_own` and `run_jobs`.
Report RunOwnPart(LocalExperts& experts, const io::Reader& reader, ExpertCall call);

}  // namespace deltafin::cluster
