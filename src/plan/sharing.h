#pragma once

#include <cstddef>

namespace deltafin {
class LoadedModel;
}

namespace deltafin::plan {

// A decode batch of unrelated requests.
struct Sharing {
  size_t requests = 1;
  double gain = 1;  // Throughput relative to one request, if the drives are the bottleneck.
};

// The smallest batch, up to `most` and to 64, with about the best throughput, when each request has
// `context` tokens. The model must be newly loaded, and is left so.
Sharing ChooseSharing(LoadedModel& model, size_t context, size_t most);

}  // namespace deltafin::plan
