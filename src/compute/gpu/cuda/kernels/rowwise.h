#pragma once

// Operations on single values and single rows. They are as in Backend, with every pointer into
// memory that the GPU can reach.

#include <cuda_runtime_api.h>

#include <cstddef>
#include <cstdint>

#include "tensor/layer_shapes.h"
#include "tensor/views.h"

namespace deltafin::cuda {

void Copy(cudaStream_t stream, Rows from, Rows to);
void Zero(cudaStream_t stream, Rows rows);
void RoundToBf16(cudaStream_t stream, Rows from, Rows to);
void Add(cudaStream_t stream, Rows x, Rows sum);
void GateWithSigmoid(cudaStream_t stream, Rows gate, Rows x);
void Activate(cudaStream_t stream, const Activation& activation, Rows gate, Rows up);
void SumExperts(cudaStream_t stream, Rows outputs, const float* weights, size_t top_k, Rows out);
void RmsNorm(cudaStream_t stream, Rows x, const float* weight, float eps, Rows out);
void ApplyGelu(cudaStream_t stream, Gelu kind, Rows x);
void ApplyRope(cudaStream_t stream, Rows cos_sin, size_t head_dim, Rows x);
void MixResiduals(cudaStream_t stream, const Rows* candidates, size_t count, const float* probe,
                  float eps, Rows out);

struct Choice {
  uint32_t expert;
  float score;  // sigmoid(logit)
};

// Writes `top_k` choices for each row, best first.
void ChooseExperts(cudaStream_t stream, Rows logits, const float* bias, size_t top_k,
                   Choice* choices);

}  // namespace deltafin::cuda
