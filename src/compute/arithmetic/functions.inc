// The elementary functions, which docs/internals/arithmetic.md defines by this text. The reference,
// the CPU's vector code and the GPU kernels all include it, so it keeps to what C++ and GLSL share.
// The includer defines:
//   FUNCTION                 what stands before a function
//   Real, Splat(float)       a value or a vector of values, and a constant as one
//   Add, Sub, Mul, Fma       rounded once to nearest even, with subnormals flushed
//   IfLess(a, b, yes, no)    `no` if a or b is NaN
//   Bits, SplatBits(uint), BitsOf(Real), FromBits(Bits)
//   BitsAnd, BitsXor, BitsSub, BitsHalved (>> 1) and BitsToExponent (<< 23)
// Every function but Larger and IfInfinite passes a NaN on.

FUNCTION Real Negate(Real x) { return FromBits(BitsXor(BitsOf(x), SplatBits(0x80000000u))); }

FUNCTION Real Magnitude(Real x) { return FromBits(BitsAnd(BitsOf(x), SplatBits(0x7FFFFFFFu))); }

FUNCTION Real Larger(Real a, Real b) { return IfLess(a, b, b, a); }

FUNCTION Real RefineReciprocal(Real x, Real guess) {
  return Fma(guess, Fma(Negate(x), guess, Splat(1.0f)), guess);
}

// For magnitudes from 2^-125 to 2^125. Negating the exponent gives a guess that is good to 5%, and
// each of Newton's steps squares the error.
FUNCTION Real Reciprocal(Real x) {
  Real guess = FromBits(BitsSub(SplatBits(0x7EF311C7u), BitsOf(x)));
  return RefineReciprocal(x, RefineReciprocal(x, RefineReciprocal(x, guess)));
}

FUNCTION Real Divide(Real a, Real b) {
  Real reciprocal = Reciprocal(b);
  Real quotient = Mul(a, reciprocal);
  return Fma(Fma(Negate(quotient), b, a), reciprocal, quotient);
}

FUNCTION Real RefineInverseSqrt(Real x, Real guess) {
  Real error = Fma(Negate(Mul(x, guess)), guess, Splat(1.0f));
  return Fma(Mul(Splat(0.5f), guess), error, guess);
}

FUNCTION Real IfInfinite(Real x, Real yes, Real no) {
  return IfLess(FromBits(SplatBits(0x7F7FFFFFu)), x, yes, no);
}

// 1 / sqrt(x), for x above zero. Halving the exponent gives a guess that is good to 4%.
FUNCTION Real InverseSqrt(Real x) {
  Real guess = FromBits(BitsSub(SplatBits(0x5F375A86u), BitsHalved(BitsOf(x))));
  Real refined = RefineInverseSqrt(x, RefineInverseSqrt(x, RefineInverseSqrt(x, guess)));
  return IfInfinite(x, Splat(0.0f), refined);
}

// exp(x) = power * (1 + excess)
struct Exponential {
  Real power;
  Real excess;
};

// Gives zero below exp(-87), and saturates at exp(88).
FUNCTION Exponential SplitExp(Real x) {
  Real clamped = IfLess(x, Splat(-87.0f), Splat(0.0f), IfLess(Splat(88.0f), x, Splat(88.0f), x));

  // Adding 1.5 * 2^23 + 127 rounds to a whole number n, and leaves the exponent field of 2^n in the
  // low bits.
  Real rounder = Splat(12583039.0f);
  Real rounded = Fma(clamped, Splat(1.44269502f), rounder);
  Real n = Sub(rounded, rounder);
  // x - n ln 2. The first part of ln 2 is short enough for its product to be exact.
  Real rest = Fma(n, Splat(-1.42860677e-06f), Fma(n, Splat(-0.693145752f), clamped));

  Real series = Fma(Splat(0.000198412701f), rest, Splat(0.00138888892f));  // 1 / 7! and 1 / 6!
  series = Fma(series, rest, Splat(0.00833333377f));
  series = Fma(series, rest, Splat(0.0416666679f));
  series = Fma(series, rest, Splat(0.166666672f));
  series = Fma(series, rest, Splat(0.5f));
  Exponential parts = {
      IfLess(x, Splat(-87.0f), Splat(0.0f), FromBits(BitsToExponent(BitsOf(rounded)))),
      Fma(series, Mul(rest, rest), rest)};
  return parts;
}

FUNCTION Real Exponentiate(Real x) {
  Exponential parts = SplitExp(x);
  return Fma(parts.power, parts.excess, parts.power);
}

FUNCTION Real Sigmoid(Real x) {
  Real small = Exponentiate(Negate(Magnitude(x)));
  return Divide(IfLess(x, Splat(0.0f), small, Splat(1.0f)), Add(Splat(1.0f), small));
}

FUNCTION Real Silu(Real x) { return Mul(x, Sigmoid(x)); }

FUNCTION Real HyperbolicTangent(Real x) {
  Exponential parts = SplitExp(Mul(Magnitude(x), Splat(-2.0f)));
  Real less_one = Fma(parts.power, parts.excess, Sub(parts.power, Splat(1.0f)));
  Real magnitude = Magnitude(Divide(less_one, Add(less_one, Splat(2.0f))));
  return FromBits(BitsXor(BitsOf(magnitude), BitsAnd(BitsOf(x), SplatBits(0x80000000u))));
}

// cap * tanh(x / cap)
FUNCTION Real SoftCap(Real x, Real cap) {
  return Mul(cap, HyperbolicTangent(Mul(x, Reciprocal(cap))));
}

FUNCTION Real Situ(Real gate, Real up, Real gate_cap, Real up_cap) {
  return Mul(Mul(SoftCap(gate, gate_cap), Sigmoid(gate)), SoftCap(up, up_cap));
}

// max(x, 0) + ln(1 + s) for s = exp(-|x|), where ln(1 + s) = 2 atanh(s / (2 + s)).
FUNCTION Real Softplus(Real x) {
  Real small = Exponentiate(Negate(Magnitude(x)));
  Real z = Divide(small, Add(small, Splat(2.0f)));
  Real square = Mul(z, z);
  Real series = Fma(Splat(0.13333334f), square, Splat(0.15384616f));  // 2 / 15 and 2 / 13
  series = Fma(series, square, Splat(0.181818187f));
  series = Fma(series, square, Splat(0.222222224f));
  series = Fma(series, square, Splat(0.285714298f));
  series = Fma(series, square, Splat(0.400000006f));
  series = Fma(series, square, Splat(0.666666687f));
  series = Fma(series, square, Splat(2.0f));
  return Fma(z, series, Larger(x, Splat(0.0f)));
}

// x times the normal distribution's share below x. The tail beyond a = |x| is exp(-a^2 / 2) t P(t),
// where t = 1 / (1 + a / 4), and P is a least-squares fit that is good to 1e-7 of its value.
FUNCTION Real ExactGelu(Real x) {
  Real a = IfLess(Splat(14.0f), Magnitude(x), Splat(14.0f), Magnitude(x));
  Real t = Reciprocal(Fma(a, Splat(0.25f), Splat(1.0f)));
  Real fit = Fma(Splat(0.0261693597f), t, Splat(-0.154905915f));
  fit = Fma(fit, t, Splat(0.30030188f));
  fit = Fma(fit, t, Splat(-0.210387275f));
  fit = Fma(fit, t, Splat(0.204815209f));
  fit = Fma(fit, t, Splat(0.0316776559f));
  fit = Fma(fit, t, Splat(0.104053773f));
  fit = Fma(fit, t, Splat(0.0984754711f));
  fit = Fma(fit, t, Splat(0.0997998193f));
  Real tail = Mul(Exponentiate(Mul(Mul(a, Splat(-0.5f)), a)), Mul(t, fit));
  return Mul(x, IfLess(x, Splat(0.0f), tail, Sub(Splat(1.0f), tail)));
}

// (1 + tanh(t)) / 2 is sigmoid(2 t), and the last constant is 2 sqrt(2 / pi).
FUNCTION Real TanhGelu(Real x) {
  Real bent = Fma(Mul(Splat(0.044715f), x), Mul(x, x), x);
  return Mul(x, Sigmoid(Mul(Splat(1.59576917f), bent)));
}

// The factors by which KDA's state decays, with and without a lower bound on their logarithm.
FUNCTION Real BoundedDecay(Real s, Real rate, Real lower_bound) {
  return Exponentiate(Mul(lower_bound, Sigmoid(Mul(rate, s))));
}
FUNCTION Real UnboundedDecay(Real s, Real rate) {
  return Exponentiate(Mul(Negate(rate), Softplus(s)));
}

// The factor that brings `count` values, whose squares add up to `squares`, to a mean square of 1.
FUNCTION Real InverseRms(Real squares, Real count, Real eps) {
  return InverseSqrt(IfInfinite(squares, squares, Add(Divide(squares, count), eps)));
}
