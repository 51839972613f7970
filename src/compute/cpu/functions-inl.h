// The arithmetic's elementary functions on vectors. They give its bits only under KernelFloatMode.

#if defined(DELTAFIN_COMPUTE_CPU_FUNCTIONS_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef DELTAFIN_COMPUTE_CPU_FUNCTIONS_INL_H_
#undef DELTAFIN_COMPUTE_CPU_FUNCTIONS_INL_H_
#else
#define DELTAFIN_COMPUTE_CPU_FUNCTIONS_INL_H_
#endif

#include "compute/cpu/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace deltafin::cpu::HWY_NAMESPACE {

using Real = Floats;
using Bits = Words;

using hn::Add;
using hn::Mul;
using hn::Sub;
HWY_INLINE Real Fma(Real a, Real b, Real c) { return hn::MulAdd(a, b, c); }
HWY_INLINE Real IfLess(Real a, Real b, Real yes, Real no) {
  return hn::IfThenElse(hn::Lt(a, b), yes, no);
}

HWY_INLINE Bits SplatBits(uint32_t bits) { return hn::Set(kWords, bits); }
HWY_INLINE Bits BitsOf(Real x) { return hn::BitCast(kWords, x); }
HWY_INLINE Real FromBits(Bits bits) { return hn::BitCast(kFloats, bits); }
HWY_INLINE Bits BitsAnd(Bits a, Bits b) { return hn::And(a, b); }
HWY_INLINE Bits BitsXor(Bits a, Bits b) { return hn::Xor(a, b); }
HWY_INLINE Bits BitsSub(Bits a, Bits b) { return hn::Sub(a, b); }
HWY_INLINE Bits BitsHalved(Bits bits) { return hn::ShiftRight<1>(bits); }
HWY_INLINE Bits BitsToExponent(Bits bits) { return hn::ShiftLeft<23>(bits); }

#define FUNCTION HWY_INLINE
#include "compute/arithmetic/functions.inc"
#undef FUNCTION

}  // namespace deltafin::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
