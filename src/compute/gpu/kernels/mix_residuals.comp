// Mixes the candidates by the softmax of their scores. A thread makes four values.

#include "compute/gpu/kernels/residuals.glsl"

FUNCTION void main() {
  uint token = ThreadOfGrid() / (args.width / 4u);
  uint column = ThreadOfGrid() % (args.width / 4u) * 4u;
  if (token >= args.tokens) return;
  Address scores = WordAt(args.scores, token * args.count);
  float peak = MinusInfinity();
  for (uint i = 0u; i < args.count; ++i) peak = Larger(peak, LoadFloat(WordAt(scores, i)));
  float total = 0.0f;
  for (uint i = 0u; i < args.count; ++i) {
    total = Add(total, Exponentiate(Sub(LoadFloat(WordAt(scores, i)), peak)));
  }
  vec4 sum = vec4(0.0f, 0.0f, 0.0f, 0.0f);
  for (uint i = 0u; i < args.count; ++i) {
    vec4 values = LoadFloats(CandidateAt(i, token, column));
    float share = Divide(Exponentiate(Sub(LoadFloat(WordAt(scores, i)), peak)), total);
    sum = i == 0u ? Scaled(share, values) : AddScaled(share, values, sum);
  }
  StoreFloats(ValueAt(args.result, args.first_token + token, column), sum);
}
