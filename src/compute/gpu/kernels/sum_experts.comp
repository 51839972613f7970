// Backend::SumExperts. A thread makes four values.

ARGUMENTS(SumExpertsArguments);

FUNCTION void main() {
  uint token = ThreadOfGrid() / (args.width / 4u);
  uint column = ThreadOfGrid() % (args.width / 4u) * 4u;
  if (token >= args.tokens) return;
  uint first = token * args.top_k;
  vec4 sum = Scaled(LoadFloat(WordAt(args.weights, first)),
                    LoadFloats(ValueAt(args.outputs, first, column)));
  for (uint choice = first + 1u; choice < first + args.top_k; ++choice) {
    sum = AddScaled(LoadFloat(WordAt(args.weights, choice)),
                    LoadFloats(ValueAt(args.outputs, choice, column)), sum);
  }
  StoreFloats(ValueAt(args.result, token, column), sum);
}
