// Scores each candidate of each token, with one set of chains for each of the two dot products.

#include "compute/gpu/kernels/dot.glsl"
#include "compute/gpu/kernels/residuals.glsl"

FUNCTION void main() {
  const uint kLanes = kThreads / kResidualScoresPerGroup;
  uint lane = Thread() % kLanes;
  uint score = ThreadOfGrid() / kLanes;
  bool exists = score < args.tokens * args.count;
  Address candidate = CandidateAt(score % args.count, score / args.count, 0u);
  RunChain(lane < kChains ? candidate : args.probe, candidate, exists ? args.width : 0u);
  barrier();
  if (!exists || lane != 0u) return;
  float factor = InverseRms(SumChains(Thread()), float(args.width), args.eps);
  StoreFloat(WordAt(args.scores, score), Mul(SumChains(Thread() + kChains), factor));
}
