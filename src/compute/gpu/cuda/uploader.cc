#include "compute/gpu/cuda/uploader.h"

namespace deltafin::cuda {

void Uploader::Upload(std::span<const UploadPart> parts) {
  // After a failure the lane is destroyed, which waits for the copies that did start.
  std::list<Lane> held;
  {
    const std::lock_guard lock(mutex_);
    if (!idle_.empty()) held.splice(held.end(), idle_, idle_.begin());
  }
  Lane& lane = held.empty() ? held.emplace_back(device_) : held.front();

  for (const UploadPart& part : parts) {
    if (part.from.empty()) continue;
    Check(cudaMemcpyAsync(part.to, part.from.data(), part.from.size(), cudaMemcpyHostToDevice,
                          lane.stream.Use()),
          "uploading weights");
  }
  lane.arrived.Record(lane.stream);
  lane.arrived.Wait();

  const std::lock_guard lock(mutex_);
  idle_.splice(idle_.begin(), held);
}

}  // namespace deltafin::cuda
