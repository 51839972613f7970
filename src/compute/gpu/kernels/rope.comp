// Backend::ApplyRope. A thread turns one pair.

ARGUMENTS(RopeArguments);

FUNCTION void main() {
  uint pair = ThreadOfGrid() % args.pairs;
  uint head = ThreadOfGrid() / args.pairs % args.heads;
  uint token = ThreadOfGrid() / args.pairs / args.heads;
  if (token >= args.tokens) return;
  float cosine = LoadFloat(ValueAt(args.cos_sin, token, 2u * pair));
  float sine = LoadFloat(ValueAt(args.cos_sin, token, 2u * pair + 1u));
  Address at = ValueAt(args.x, token, (head + 1u) * args.head_dim - 2u * (args.pairs - pair));
  float first = LoadFloat(at);
  float second = LoadFloat(WordAt(at, 1u));
  StoreFloat(at, Sub(Mul(first, cosine), Mul(second, sine)));
  StoreFloat(WordAt(at, 1u), Add(Mul(second, cosine), Mul(first, sine)));
}
