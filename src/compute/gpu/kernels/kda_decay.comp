// The decay of each token and channel, and the beta of each head.

ARGUMENTS(KdaDecayArguments);

FUNCTION void main() {
  uint token = ThreadOfGrid() / args.width;
  uint channel = ThreadOfGrid() % args.width;
  if (token >= args.tokens) return;
  float s =
      Add(LoadFloat(ValueAt(args.decay, token, channel)), LoadFloat(WordAt(args.bias, channel)));
  float rate = LoadFloat(WordAt(args.rates, channel / args.head_dim));
  StoreFloat(
      ValueAt(args.steps, token, 3u * args.width + channel),
      args.is_bounded != 0u ? BoundedDecay(s, rate, args.lower_bound) : UnboundedDecay(s, rate));
  if (channel >= args.width / args.head_dim) return;
  StoreFloat(ValueAt(args.steps, token, 4u * args.width + channel),
             Sigmoid(LoadFloat(ValueAt(args.beta, token, channel))));
}
