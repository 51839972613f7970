#pragma once

#include <vector>

#include "model/k3/layer.h"

namespace deltafin {

// The segments that are still in a pass, and their activations.
class LiveRows {
 public:
  // `result` has the request's state copies. All arguments except the workspace must outlive it.
  LiveRows(const ModelConfig& config, Backend& backend, const PassRequest& request, Workspace space,
           PassResult& result);

  // Between layers: closes the gaps that cancelled segments leave, in the result too. Throws
  // kCancelled if none is left.
  void DropCancelled();

  std::span<const PlacedSegment> segments() const { return segments_; }
  const Workspace& space() const { return space_; }

 private:
  void Drop(const PlacedSegment& placed);
  void Place();

  const ModelConfig& config_;
  Backend& backend_;
  const PassRequest& request_;
  Workspace space_;
  PassResult& result_;
  std::vector<PlacedSegment> segments_;
};

}  // namespace deltafin
