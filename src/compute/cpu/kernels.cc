// Highway compiles this file once for each target.

#include "compute/cpu/kernels.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "compute/cpu/kernels.cc"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#if HWY_TARGET & DELTAFIN_VECTOR_TARGETS
#include "compute/cpu/attention-inl.h"
#include "compute/cpu/indexer-inl.h"
#include "compute/cpu/kda-inl.h"
#include "compute/cpu/matmul-inl.h"
#include "compute/cpu/rowwise-inl.h"

namespace deltafin::cpu::HWY_NAMESPACE {

constexpr Kernels kKernels = {
    .add = AddRow,
    .scale = ScaleRow,
    .add_scaled = AddScaledRow,
    .dot = Dot,
    .sigmoid = ApplySigmoid,
    .gate_with_sigmoid = GateWithSigmoid,
    .activate = Activate,
    .gelu = ApplyGelu,
    .rms_norm = RmsNorm,
    .layer_norm = LayerNorm,
    .rotate_pairs = RotatePairs,
    .pack_rows = PackRows,
    .multiply = Multiply,
    .combine_weight_rows = CombineWeightRows,
    .run_kda_head = RunKdaHead,
    .attend_block = AttendBlock,
    .merge_attention = MergeAttention,
    .finish_attention = FinishAttention,
    .score_positions = ScorePositions,
    .count_digits = CountDigits,
    .list_best = ListBest,
};

}  // namespace deltafin::cpu::HWY_NAMESPACE
#endif

#if HWY_ONCE
namespace deltafin::cpu {

std::vector<VectorTarget<Kernels>> RunnableKernels() {
  return DELTAFIN_RUNNABLE_TARGETS(Kernels, kKernels);
}

}  // namespace deltafin::cpu
#endif
