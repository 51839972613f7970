#pragma once

#include <span>
#include <vector>

#include "model/k3/workspace.h"
#include "model/pass.h"
#include "weights/weights.h"

namespace deltafin {

// A segment, where its rows lie in the pass, and the copies of its state that are being made.
struct PlacedSegment {
  const Segment& segment;
  size_t first_row;
  std::span<const SequenceState> state_copies;
};

// One layer of a pass under way: what each of its sublayers works with.
struct Layer {
  const ModelConfig& config;
  Backend& backend;
  Weights& weights;
  const PassRequest& request;
  std::span<const PlacedSegment> segments;
  const Workspace& space;
  size_t index;

  const float* Parameter(Role role) const { return weights.parameters().Get(index, role); }
  // out = x W^T, for the matrix that the spine holds next.
  void Project(Role role, Rows x, Rows out) const;
};

// Each sublayer turns space.in into space.out.

class KdaLayer {
 public:
  static void Run(const Layer& layer);
  // Commits accepted rows of a tentative pass by running the recurrence on their kept inputs.
  // `discarded` has a row for each, and takes the unused outputs.
  static void Replay(const ModelConfig& config, Backend& backend, const KdaWeights& weights,
                     size_t layer, SequenceState& state, Rows discarded);

 private:
  static void RunSegment(const Layer& layer, const PlacedSegment& placed);
};

class MlaLayer {
 public:
  static void Run(const Layer& layer);

 private:
  struct Stretch;

  static void AppendToCache(const Layer& layer, const PlacedSegment& placed);
  static std::vector<Stretch> CutBatch(const Layer& layer, size_t first, size_t rows);
  static void AttendBatch(const Layer& layer, const WeightView& expansion, size_t first,
                          size_t rows);
};

void RunFeedForward(const Layer& layer, RoutedExperts& experts);

}  // namespace deltafin
