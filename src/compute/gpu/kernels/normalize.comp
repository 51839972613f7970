// RMS norms, and KDA's scaling of queries and keys to a length.

ARGUMENTS(NormalizeArguments);

CONSTANT uint kOperands = 1;
#include "compute/gpu/kernels/dot.glsl"

CONSTANT uint kBatch = 4;

FUNCTION void main() {
  uint lane = Thread() % args.lanes;
  uint vector = ThreadOfGrid() / args.lanes % args.vectors;
  uint token = ThreadOfGrid() / args.lanes / args.vectors;
  uint width = token < args.tokens ? args.width : 0u;
  Address x = ValueAt(args.x, min(token, args.tokens - 1u), vector * args.width);
  Address result = ValueAt(args.result, token, vector * args.width);
  RunChains(x, x, args.width, args.lanes);

  float squares = SumChains(Thread() - lane);
  bool is_rms = args.weight != 0u;
  float factor = is_rms ? InverseRms(squares, float(args.width), args.eps)
                        : Mul(2u * vector < args.vectors ? args.first_length : 1.0f,
                              InverseSqrt(Add(squares, args.eps)));
  for (uint first = 4u * lane; first < width; first += 4u * kBatch * args.lanes) {
    vec4 values[kBatch];
    vec4 weights[kBatch];
    UNROLL for (uint i = 0u; i < kBatch; ++i) {
      uint column = first + 4u * i * args.lanes;
      if (column >= width) column = first;
      values[i] = LoadFloats(WordAt(x, column));
      weights[i] = is_rms ? LoadFloats(WordAt(args.weight, column)) : vec4(1.0f, 1.0f, 1.0f, 1.0f);
    }
    UNROLL_FOR_SPEED for (uint i = 0u; i < kBatch; ++i) {
      uint column = first + 4u * i * args.lanes;
      vec4 scaled = Scaled(factor, values[i]);
      UNROLL for (uint j = 0u; j < 4u; ++j) scaled[j] = Mul(weights[i][j], scaled[j]);
      if (column < width) StoreFloats(WordAt(result, column), scaled);
    }
  }
}
