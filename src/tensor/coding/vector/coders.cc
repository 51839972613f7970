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
#if HWY_TARGET == HWY_AVX3
#include "tensor/coding/vector/expand-inl.h"
#endif

namespace deltafin::coding::HWY_NAMESPACE {

template <bool kPdep, typename Decoder = PlaneDecoder<kPdep>>
StreamCoder MakeCoder(std::string_view method) {
  return {.method = method,
          .decode = DecodeWith<Decoder>,
          .sign_zeros = SignZeros<kPdep>,
          .count_values = CountValues,
          .write_signs = WriteSigns<kPdep>,
          .encode = Encode<kPdep>};
}

// Fastest first.
std::vector<StreamCoder> ListCoders() {
#if HWY_TARGET == HWY_AVX3
  if (!CanExpandBytes()) return {MakeCoder<true>("Pdep")};
  return {MakeCoder<true, ExpandingDecoder>("Vbmi2"), MakeCoder<true>("Pdep")};
#elif HWY_TARGET == HWY_AVX2
  std::vector coders = {MakeCoder<true>("Pdep"), MakeCoder<false>("Shifts")};
  if (__builtin_cpu_is("amdfam15h") || __builtin_cpu_is("amdfam17h")) std::ranges::reverse(coders);
  return coders;
#else
  return {MakeCoder<false>("")};
#endif
}

}  // namespace deltafin::coding::HWY_NAMESPACE
#endif

#if HWY_ONCE
namespace deltafin {
namespace coding {
namespace {

std::vector<StreamCoder> ListAllCoders() {
  using Lister = std::vector<StreamCoder>();
  std::vector<StreamCoder> coders;
  for (const VectorTarget<Lister>& target : DELTAFIN_RUNNABLE_TARGETS(Lister, ListCoders)) {
    for (const StreamCoder& coder : target.table()) coders.emplace_back(coder).target = target.name;
  }
  coders.push_back(PlainCoder());
  return coders;
}

}  // namespace
}  // namespace coding

std::span<const StreamCoder> RunnableCoders() {
  static const std::vector<StreamCoder> coders = coding::ListAllCoders();
  return coders;
}

}  // namespace deltafin
#endif
