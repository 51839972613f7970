#pragma once

// Elementary functions that give the same bits on every processor and with every C library, which
// libm's do not. Whatever a logit, a token or a probability depends on must use these. They rest on
// IEEE 754's correctly rounded operations alone, and each passes a NaN on.

namespace deltafin::portable {

// Within 2 units in the last place. Gives 0 below exp(-708), so that no result is subnormal.
double Exp(double x);

// The natural logarithm, within 2 units in the last place.
double Log(double x);

// For a base above 0. The error grows with the size of the result's logarithm: it is within
// 2 + 4 |log(result)| units in the last place.
inline double Pow(double base, double exponent) { return Exp(exponent * Log(base)); }

struct CosSin {
  double cos = 1;
  double sin = 0;
};

// Each is within 2^-52 for angles up to 2^27. Larger angles are first reduced by the double nearest
// to 2 pi, which shifts them by less than their own last place.
CosSin CosSinOf(double radians);

}  // namespace deltafin::portable
