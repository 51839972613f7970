// Convolves q, k or v (along y) for each token and channel. The other variant then moves the tokens
// into the history, with a thread for each channel.

CONSTANT bool kShiftsHistory = kVariant0 != 0u;

ARGUMENTS(KdaConvolveArguments);

FUNCTION Address HistoryAt(uint index, uint channel) {
  return WordAt(args.history, (GroupY() * (args.tap_count - 1u) + index) * args.width + channel);
}

// `index` counts through the history, and on into the tokens.
FUNCTION uint LoadInput(uint index, uint channel) {
  uint kept = args.tap_count - 1u;
  return Load(index < kept ? HistoryAt(index, channel)
                           : ValueAt(args.projections[GroupY()], index - kept, channel));
}

FUNCTION void main() {
  uint token = ThreadOfGrid() / args.width;
  uint channel = ThreadOfGrid() % args.width;
  if (token >= (kShiftsHistory ? 1u : args.tokens)) return;
  if (kShiftsHistory) {
    for (uint i = 0u; i + 1u < args.tap_count; ++i) {
      Store(HistoryAt(i, channel), LoadInput(args.tokens + i, channel));
    }
  } else {
    float sum = 0.0f;
    for (uint tap = 0u; tap < args.tap_count; ++tap) {
      Address weight = WordAt(args.taps, (GroupY() * args.tap_count + tap) * args.width + channel);
      sum = Fma(LoadFloat(weight), FromBits(LoadInput(token + tap, channel)), sum);
    }
    StoreFloat(ValueAt(args.steps, token, GroupY() * args.width + channel), Silu(sum));
  }
}
