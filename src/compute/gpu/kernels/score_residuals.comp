// Scores one candidate (along y) of one token (along x).

CONSTANT uint kOperands = 2;
#include "compute/gpu/kernels/dot.glsl"
#include "compute/gpu/kernels/residuals.glsl"

FUNCTION void main() {
  RunChains(CandidateAt(GroupY(), GroupX(), 0u), args.probe, args.width, kThreads);
  if (Thread() != 0u) return;
  float factor = InverseRms(SumChains(0u), float(args.width), args.eps);
  StoreFloat(WordAt(args.scores, GroupX() * args.count + GroupY()),
             Mul(SumChains(kChains), factor));
}
