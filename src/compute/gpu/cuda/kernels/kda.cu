// All that does not depend on the state is prepared for many rows at once. The recurrence then
// walks through the rows, with the columns of each head's state side by side.

#include <algorithm>

#include "base/error.h"
#include "compute/gpu/cuda/kernels/kda.h"
#include "compute/gpu/cuda/kernels/math.cuh"
#include "compute/gpu/cuda/kernels/ptx.cuh"

namespace deltafin::cuda {
namespace {

constexpr unsigned kThreads = 128;
constexpr unsigned kWarps = kThreads / kWarpLanes;
constexpr unsigned kLineValues = 32;

// In the recurrence, this many lanes share two columns of the state, with four keys out of every 32
// to a lane.
constexpr unsigned kKeyLanes = 8;
constexpr unsigned kBlockColumns = 2 * kThreads / kKeyLanes;

// The parts of one head's prepared step. Each has head_dim values, but beta has one.
enum StepPart { kQuery, kKey, kValue, kDecay, kBeta };

struct Layer {
  __host__ __device__ size_t step_values() const { return kBeta * head_dim + kLineValues; }
  __device__ size_t width() const { return size_t{heads} * head_dim; }
  __device__ const Rows& projection(unsigned part) const {
    return part == kQuery ? inputs.q : part == kKey ? inputs.k : inputs.v;
  }
  __device__ float& history(unsigned part, size_t index, size_t channel) const {
    return state[width() * (head_dim + part * (taps - 1) + index) + channel];
  }
  // Entry `index` of the history followed by the call's rows.
  __device__ float ConvInput(unsigned part, size_t index, size_t channel) const {
    return index < taps - 1 ? history(part, index, channel)
                            : RowAt(projection(part), index - (taps - 1))[channel];
  }

  unsigned heads, head_dim, taps;
  bool bounded;
  float lower_bound, norm_eps;
  KdaWeights weights;
  KdaInputs inputs;
  float* state;
};

__device__ float Convolve(const Layer& layer, unsigned part, size_t row, size_t channel) {
  float sum = 0;
#pragma unroll 4
  for (unsigned tap = 0; tap < layer.taps; ++tap) {
    sum = fmaf(layer.weights.conv[(part * layer.taps + tap) * layer.width() + channel],
               layer.ConvInput(part, row + tap, channel), sum);
  }
  return sum * Sigmoid(sum);
}

__device__ float Decay(const Layer& layer, size_t row, unsigned head, size_t channel) {
  const float s = RowAt(layer.inputs.decay, row)[channel] + layer.weights.decay_bias[channel];
  const float rate = layer.weights.decay_rate[head];
  if (layer.bounded) return expf(layer.lower_bound * Sigmoid(rate * s));
  const float softplus = fmaxf(s, 0) + log1pf(expf(-fabsf(s)));
  return expf(-rate * softplus);
}

// A block prepares one step of one head, with a warp for each part.
__global__ void PrepareKernel(const __grid_constant__ Layer layer, size_t first_row, float* steps) {
  static_assert(kWarps == kBeta);
  const size_t row = first_row + blockIdx.x;
  const unsigned head = blockIdx.y;
  const unsigned part = threadIdx.x / kWarpLanes;
  const unsigned lane = threadIdx.x % kWarpLanes;
  float* step = steps + (size_t{head} * gridDim.x + blockIdx.x) * layer.step_values();
  if (threadIdx.x == 0) step[kBeta * layer.head_dim] = Sigmoid(RowAt(layer.inputs.beta, row)[head]);

  float* values = step + part * layer.head_dim;
  float squares = 0;
  for (unsigned i = lane; i < layer.head_dim; i += kWarpLanes) {
    const size_t channel = size_t{head} * layer.head_dim + i;
    const float value =
        part == kDecay ? Decay(layer, row, head, channel) : Convolve(layer, part, row, channel);
    values[i] = value;
    squares = fmaf(value, value, squares);
  }
  if (part != kQuery && part != kKey) return;
  float factor = 1 / sqrtf(SumOverLanes(squares) + 1e-6F);
  if (part == kQuery) factor /= sqrtf(layer.head_dim);
  for (unsigned i = lane; i < layer.head_dim; i += kWarpLanes) values[i] *= factor;
}

// A thread's entries of the state. They are held in registers if head_dim is 32 * kLines, and left
// in memory if kLines is 0.
template <unsigned kLines>
class StateShare {
 public:
  __device__ StateShare(float* first, unsigned head_dim) : first_(first), head_dim_(head_dim) {
    if (kLines > 0) ForEach([&](unsigned key, float2& entry) { entry = InMemory(key); });
  }
  __device__ ~StateShare() {
    if (kLines > 0) ForEach([&](unsigned key, float2& entry) { InMemory(key) = entry; });
  }

  // Visits the entries in order. Keys count from the thread's first.
  template <typename Visit>
  __device__ void ForEach(const Visit& visit) {
    const unsigned lines = kLines > 0 ? kLines : head_dim_ / kLineValues;
#pragma unroll
    for (unsigned line = 0; line < lines; ++line) {
#pragma unroll
      for (unsigned i = 0; i < 4; ++i) {
        const unsigned key = line * kLineValues + i;
        visit(key, kLines > 0 ? held_[line][i] : InMemory(key));
      }
    }
  }

 private:
  __device__ float2& InMemory(unsigned key) {
    return *reinterpret_cast<float2*>(first_ + size_t{key} * head_dim_);
  }

  float* first_;
  unsigned head_dim_;
  float2 held_[kLines > 0 ? kLines : 1][4];
};

// values[key], read in such a way that four neighbours share one load.
__device__ float ValueAt(const float* __restrict__ values, unsigned key) {
  const float4 four = __ldg(reinterpret_cast<const float4*>(values) + key / 4);
  return key % 4 == 0 ? four.x : key % 4 == 1 ? four.y : key % 4 == 2 ? four.z : four.w;
}

template <unsigned kLines>
__global__ void __launch_bounds__(kThreads)
    RecurrenceKernel(const __grid_constant__ Layer layer, const float* __restrict__ steps,
                     Rows out) {
  constexpr unsigned kRowsAhead = 4;
  const unsigned head_dim = kLines > 0 ? kLines * kLineValues : layer.head_dim;
  const size_t head = blockIdx.y;
  const unsigned column = blockIdx.x * kBlockColumns + threadIdx.x / kKeyLanes * 2;
  const unsigned first_key = threadIdx.x % kKeyLanes * 4;
  StateShare<kLines> state(layer.state + (head * head_dim + first_key) * head_dim + column,
                           head_dim);

  const size_t step_values = layer.step_values();
  const float* step = steps + head * out.count * step_values;
  for (size_t row = 0; row < out.count; ++row, step += step_values) {
    if (row + kRowsAhead < out.count && threadIdx.x * 8 < step_values) {
      Prefetch(step + kRowsAhead * step_values + threadIdx.x * 8);
    }
    const float* own = step + first_key;
    const float2 value = __ldg(reinterpret_cast<const float2*>(step + kValue * head_dim + column));
    const float beta = __ldg(step + kBeta * head_dim);

    float2 recalled = {};
    state.ForEach([&](unsigned key, float2& entry) {
      const float decay = ValueAt(own + kDecay * head_dim, key);
      const float k = ValueAt(own + kKey * head_dim, key);
      entry = {decay * entry.x, decay * entry.y};
      recalled = {fmaf(k, entry.x, recalled.x), fmaf(k, entry.y, recalled.y)};
    });
    const float2 error = {beta * (value.x - SumOverLanes<kKeyLanes>(recalled.x)),
                          beta * (value.y - SumOverLanes<kKeyLanes>(recalled.y))};

    float2 output = {};
    state.ForEach([&](unsigned key, float2& entry) {
      const float k = ValueAt(own + kKey * head_dim, key);
      const float q = ValueAt(own + kQuery * head_dim, key);
      entry = {fmaf(k, error.x, entry.x), fmaf(k, error.y, entry.y)};
      output = {fmaf(q, entry.x, output.x), fmaf(q, entry.y, output.y)};
    });
    output = {SumOverLanes<kKeyLanes>(output.x), SumOverLanes<kKeyLanes>(output.y)};
    if (first_key == 0) {
      *reinterpret_cast<float2*>(RowAt(out, row) + head * head_dim + column) = output;
    }
  }
}

auto RecurrenceKernelFor(size_t head_dim) {
  switch (head_dim) {
    case 64:
      return RecurrenceKernel<2>;
    case 128:
      return RecurrenceKernel<4>;
    case 256:
      return RecurrenceKernel<8>;
    default:
      return RecurrenceKernel<0>;
  }
}

// A warp normalises one head's output.
__global__ void NormKernel(const __grid_constant__ Layer layer, Rows out) {
  const size_t head = blockIdx.y * kWarps + threadIdx.x / kWarpLanes;
  const unsigned lane = threadIdx.x % kWarpLanes;
  if (head >= layer.heads) return;
  float* values = RowAt(out, blockIdx.x) + head * layer.head_dim;
  float squares = 0;
  for (unsigned i = lane; i < layer.head_dim; i += kWarpLanes) {
    squares = fmaf(values[i], values[i], squares);
  }
  const float factor = 1 / sqrtf(SumOverLanes(squares) / layer.head_dim + layer.norm_eps);
  for (unsigned i = lane; i < layer.head_dim; i += kWarpLanes) {
    values[i] = layer.weights.norm[i] * (values[i] * factor);
  }
}

__global__ void ShiftHistoryKernel(const __grid_constant__ Layer layer, size_t rows) {
  const size_t channel = size_t{blockIdx.x} * kThreads + threadIdx.x;
  if (channel >= layer.width()) return;
  for (unsigned i = 0; i + 1 < layer.taps; ++i) {
    layer.history(blockIdx.y, i, channel) = layer.ConvInput(blockIdx.y, rows + i, channel);
  }
}

}  // namespace

void RunKda(cudaStream_t stream, std::span<std::byte> scratch, const KdaShape& shape,
            const KdaWeights& weights, const KdaInputs& inputs, float* state, Rows out) {
  const Layer layer = {.heads = static_cast<unsigned>(shape.heads),
                       .head_dim = static_cast<unsigned>(shape.head_dim),
                       .taps = static_cast<unsigned>(shape.conv_taps),
                       .bounded = shape.lower_bound.has_value(),
                       .lower_bound = shape.lower_bound.value_or(0),
                       .norm_eps = shape.norm_eps,
                       .weights = weights,
                       .inputs = inputs,
                       .state = state};
  auto* steps = reinterpret_cast<float*>(scratch.data());
  const size_t batch = scratch.size() / (shape.heads * layer.step_values() * sizeof(float));
  DELTAFIN_ASSERT(batch > 0);
  for (size_t first = 0; first < out.count; first += batch) {
    const size_t rows = std::min(batch, out.count - first);
    Launch(PrepareKernel, {dim3(rows, shape.heads), kThreads}, stream, layer, first, steps);
    Launch(RecurrenceKernelFor(shape.head_dim),
           {dim3(shape.head_dim / kBlockColumns, shape.heads), kThreads}, stream, layer, steps,
           out.Slice(first, rows));
  }
  Launch(NormKernel, {dim3(out.count, DivideUp(shape.heads, kWarps)), kThreads}, stream, layer,
         out);
  Launch(ShiftHistoryKernel, {dim3(DivideUp(shape.width(), kThreads), kValue + 1), kThreads},
         stream, layer, out.count);
}

}  // namespace deltafin::cuda
