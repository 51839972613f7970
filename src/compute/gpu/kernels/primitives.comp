// Shows how the driver rounds. primitives.cc expects these results, in this order.

ARGUMENTS(PrimitivesArguments);

FUNCTION void main() {
  vec4 x = LoadFloats(WordAt(args.operands, 4u * ThreadOfGrid()));
  Address results = WordAt(args.results, kPrimitiveResults * ThreadOfGrid());
  StoreFloats(results, vec4(Fma(x[0], x[1], x[2]), Add(Mul(x[0], x[3]), x[2]), Sub(x[0], x[2]),
                            Fma(x[1], x[2], Negate(Mul(x[1], x[2])))));
  StoreFloats(WordAt(results, 4u), vec4(Mul(x[0], x[2]), IfLess(x[0], x[2], 1.0f, 2.0f),
                                        Exponentiate(x[3]), Fma(x[2], x[3], 0.0f)));
}
