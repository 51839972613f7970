#include "compute/gpu/cuda/kernels/encodings.cuh"
#include "compute/gpu/cuda/kernels/math.cuh"
#include "compute/gpu/cuda/kernels/product.h"

namespace deltafin::cuda {
namespace {

constexpr unsigned kThreads = 256;

struct PlainSource {
  __device__ float operator()(size_t token, size_t column) const { return RowAt(x, token)[column]; }
  Rows x;
};

struct ChosenSource {
  __device__ float operator()(size_t token, size_t column) const {
    return RowAt(x, choices[token] / top_k)[column];
  }
  Rows x;
  const uint32_t* choices;
  uint32_t top_k;
};

struct ActivatedSource {
  __device__ float operator()(size_t token, size_t column) const {
    return Activate(activation, RowAt(gate, token)[column], RowAt(up, token)[column]);
  }
  Activation activation;
  Rows gate, up;
};

// A thread takes two neighbouring places.
template <typename Weights, typename Source>
__global__ void SplitKernel(Source source, size_t width, uint32_t* terms) {
  constexpr unsigned kPairs = kGroupColumns / 2;
  const size_t token = blockIdx.x;
  const unsigned group = (blockIdx.y * kThreads + threadIdx.x) / kPairs;
  const unsigned pair = threadIdx.x % kPairs;
  AwaitPreviousKernel();
  if (group * kGroupColumns >= width) return;

  float even = source(token, group * kGroupColumns + Weights::Column(2 * pair));
  float odd = source(token, group * kGroupColumns + Weights::Column(2 * pair + 1));
  terms += (token * (width / kGroupColumns) + group) * kTerms * kPairs + pair;
#pragma unroll
  for (int term = kTerms - 1; term >= 0; --term) {
    // Each term takes the next 8 of the 24 significant bits, so nothing is rounded.
    const uint32_t even_bits = __float_as_uint(even) & 0xFFFF0000;
    const uint32_t odd_bits = __float_as_uint(odd) & 0xFFFF0000;
    terms[term * kPairs] = odd_bits | even_bits >> 16;
    even -= __uint_as_float(even_bits);
    odd -= __uint_as_float(odd_bits);
  }
}

template <typename Source>
void Split(cudaStream_t stream, Encoding encoding, const Source& source, size_t tokens,
           size_t width, std::byte* terms) {
  WithEncoding(encoding, [&](auto weights) {
    LaunchEarly(SplitKernel<decltype(weights), Source>,
                {dim3(tokens, DivideUp(width / 2, kThreads)), kThreads}, stream, source, width,
                reinterpret_cast<uint32_t*>(terms));
  });
}

}  // namespace

void SplitRows(cudaStream_t stream, Encoding encoding, Rows x, std::byte* terms) {
  Split(stream, encoding, PlainSource{x}, x.count, x.width, terms);
}

void SplitChosenRows(cudaStream_t stream, Encoding encoding, Rows x, const uint32_t* choices,
                     size_t count, size_t top_k, std::byte* terms) {
  Split(stream, encoding, ChosenSource{x, choices, static_cast<uint32_t>(top_k)}, count, x.width,
        terms);
}

void SplitActivated(cudaStream_t stream, Encoding encoding, const Activation& activation, Rows gate,
                    Rows up, std::byte* terms) {
  Split(stream, encoding, ActivatedSource{activation, gate, up}, gate.count, gate.width, terms);
}

}  // namespace deltafin::cuda
