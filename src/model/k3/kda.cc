#include "model/k3/layer.h"

namespace deltafin {
namespace {

KdaInputs Slice(const KdaInputs& inputs, size_t first, size_t rows) {
  return {inputs.q.Slice(first, rows), inputs.k.Slice(first, rows), inputs.v.Slice(first, rows),
          inputs.decay.Slice(first, rows), inputs.beta.Slice(first, rows)};
}

void Copy(Backend& backend, const KdaInputs& from, const KdaInputs& to) {
  for (const auto part :
       {&KdaInputs::q, &KdaInputs::k, &KdaInputs::v, &KdaInputs::decay, &KdaInputs::beta}) {
    backend.Copy(from.*part, to.*part);
  }
}

}  // namespace

void KdaLayer::Run(const Layer& layer) {
  const Rows x = layer.space.in;
  const Workspace::Kda& space = layer.space.kda;
  layer.Project(Role::kQuery, x, space.inputs.q);
  layer.Project(Role::kKey, x, space.inputs.k);
  layer.Project(Role::kValue, x, space.inputs.v);
  layer.Project(Role::kDecayDown, x, space.low_rank);
  layer.Project(Role::kDecay, space.low_rank, space.inputs.decay);
  layer.Project(Role::kBeta, x, space.inputs.beta);

  for (const PlacedSegment& placed : layer.segments) RunSegment(layer, placed);

  const Rows gate = space.inputs.q;  // The queries are spent.
  if (layer.config.kda_full_rank_gate) {
    layer.Project(Role::kGate, x, gate);
  } else {
    layer.Project(Role::kGateDown, x, space.low_rank);
    layer.Project(Role::kGate, space.low_rank, gate);
  }
  layer.backend.GateWithSigmoid(gate, space.heads);
  layer.Project(Role::kAttentionOut, space.heads, layer.space.out);
}

void KdaLayer::RunSegment(const Layer& layer, const PlacedSegment& placed) {
  const Segment& segment = placed.segment;
  const Workspace::Kda& space = layer.space.kda;
  const KdaInputs inputs = Slice(space.inputs, placed.first_row, segment.rows.size());

  // The recurrence cannot be undone, so tentative rows run on a copy and keep their inputs.
  Rows state = segment.state->KdaState(layer.index);
  if (segment.tentative) {
    Copy(layer.backend, inputs, segment.state->TentativeInputs(layer.index));
    layer.backend.Copy(state, space.tentative_state);
    state = space.tentative_state;
  }

  size_t done = 0;
  const auto advance_to = [&](size_t end) {
    if (end == done) return;
    layer.backend.RunKda(layer.config.kda, layer.weights.parameters().Kda(layer.index),
                         Slice(inputs, done, end - done), state.data,
                         space.heads.Slice(placed.first_row + done, end - done));
    done = end;
  };
  for (size_t copy = 0; copy < placed.state_copies.size(); ++copy) {
    advance_to(segment.copy_state_after_rows[copy] + 1);
    layer.backend.Copy(state, placed.state_copies[copy].KdaState(layer.index));
  }
  advance_to(segment.rows.size());
}

void KdaLayer::Replay(const ModelConfig& config, Backend& backend, const KdaWeights& weights,
                      size_t layer, SequenceState& state, Rows discarded) {
  backend.RunKda(config.kda, weights, Slice(state.TentativeInputs(layer), 0, discarded.count),
                 state.KdaState(layer).data, discarded);
}

}  // namespace deltafin
