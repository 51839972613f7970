// Highway compiles this file once for each target.

#include <vector>

#include "tensor/coding/stream_coder.h"
#include "tensor/vector_targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "tensor/coding/vector/coders.cc"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#if HWY_TARGET & DELTAFIN_VECTOR_TARGETS
#include "tensor/coding/vector/decode-inl.h"
#include "tensor/coding/vector/encode-inl.h"

namespace deltafin::coding::HWY_NAMESPACE {

template <bool kPdep>
constexpr StreamCoder kCoder = {.uses_pdep = kPdep,
                                .decode = Decode<kPdep>,
                                .sign_zeros = SignZeros<kPdep>,
                                .count_values = CountValues,
                                .write_signs = WriteSigns<kPdep>,
                                .encode = Encode<kPdep>};

// Only AVX2 needs both ways. The other targets list their one way twice.
constexpr std::array kCoders = {kCoder<HWY_ARCH_X86 != 0>, kCoder<HWY_TARGET == HWY_AVX3>};

}  // namespace deltafin::coding::HWY_NAMESPACE
#endif

#if HWY_ONCE
namespace deltafin {
namespace coding {
namespace {

bool HasFastPdep() {
#if HWY_ARCH_X86
  return !__builtin_cpu_is("amdfam15h") && !__builtin_cpu_is("amdfam17h");
#else
  return false;
#endif
}

std::vector<StreamCoder> ListCoders() {
  using Ways = std::array<StreamCoder, 2>;
  std::vector<StreamCoder> coders;
  for (const VectorTarget<Ways>& target : DELTAFIN_RUNNABLE_TARGETS(Ways, kCoders)) {
    for (const bool uses_pdep : {HasFastPdep(), !HasFastPdep()}) {
      const auto found = std::ranges::find(*target.table, uses_pdep, &StreamCoder::uses_pdep);
      if (found != target.table->end()) coders.emplace_back(*found).target = target.name;
    }
  }
  coders.push_back(PlainCoder());
  return coders;
}

}  // namespace
}  // namespace coding

std::span<const StreamCoder> RunnableCoders() {
  static const std::vector<StreamCoder> coders = coding::ListCoders();
  return coders;
}

}  // namespace deltafin
#endif
