#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string>

#include "base/memory_pool.h"
#include "tensor/layer_shapes.h"
#include "tensor/views.h"

namespace deltafin {

// A point in a back end's queue of operations.
class Fence {
 public:
  virtual ~Fence() = default;
  // Blocks until all that was queued before the fence has finished. Any thread may call it.
  virtual void Wait() = 0;
};

// As one row.
inline Rows AllOf(const Buffer& buffer) {
  return Rows::Dense(buffer.floats(), 1, buffer.size() / sizeof(float));
}

struct UploadPart {
  std::span<const std::byte> from;  // In host_memory().
  std::byte* to = nullptr;          // In memory().
};

struct KdaWeights {
  const float* conv = nullptr;        // [q k v, conv_taps, width]; the last tap meets the token.
  const float* decay_rate = nullptr;  // [heads]: exp(A_log)
  const float* decay_bias = nullptr;  // [width]: dt_bias
  const float* norm = nullptr;        // [head_dim]
};

// The projections of consecutive tokens, before any convolution, bias or sigmoid.
struct KdaInputs {
  Rows q, k, v, decay;  // [rows, width]
  Rows beta;            // [rows, heads]
};

// The latent cache is kept, and attended to, in blocks fixed by absolute position.
inline constexpr size_t kCacheBlockPositions = 256;

inline constexpr size_t kWidestHead = 128;

inline constexpr size_t kOpenBudget = SIZE_MAX;

// One routed expert and the choices that fell on it. Choice c takes input row c / top_k and gives
// output row c.
struct ExpertJob {
  WeightView gate, up, down;
  std::span<const uint32_t> choices;
};

// All of the model's arithmetic, as coarse operations on F32 activations.
//
// Same bits: the result for a row depends on that row's inputs, the weights and their shapes alone.
// It does not depend on the other rows or jobs of the call, on their number, or on the threads.
// A NaN in an input must reach the output.
//
// Operations take effect in the order of the calls, and may return before they have run. Spans are
// host memory, which the caller may reuse as soon as the call returns; every other pointer is into
// memory(). One thread makes the calls, except where noted. No operation allocates from a pool.
// Unless noted, widths are multiples of kWidthStep, rows start at multiples of 128 bytes, no output
// overlaps an input, and there is at least one row. Failures throw kDevice.
class Backend {
 public:
  virtual ~Backend() = default;

  // Such as "cpu (AVX-512, 16 threads)".
  virtual std::string Describe() const = 0;
  // Such as "AVX-512". Back ends that give the same name give the same bits.
  virtual std::string Arithmetic() const = 0;

  // The memory that operations read and write, aligned to kDeviceAlignment. Freeing a buffer waits
  // for the operations that use it.
  virtual MemoryPool& memory() = 0;
  // Page-aligned memory that drives can read into and Upload can read from. It is the same pool as
  // memory() when the back end works in the host's memory.
  virtual MemoryPool& host_memory() = 0;
  bool shares_host_memory() { return &memory() == &host_memory(); }
  // True of a GPU with no memory of its own, whose memory() is a pool apart but is taken from RAM.
  // Unless one was asked for, that pool's budget is then kOpenBudget, for its user to settle.
  virtual bool has_unified_memory() const { return false; }

  // Copies weights beside the queue of operations, and returns when they have arrived. Any thread
  // may call it.
  virtual void Upload(std::span<const UploadPart> parts) = 0;
  // Null if nothing is pending.
  virtual std::shared_ptr<Fence> InsertFence() = 0;

  // These four take any width and alignment, and keep any bits. Read waits for the result.
  virtual void Write(std::span<const float> from, Rows to) = 0;
  virtual void Read(Rows from, std::span<float> to) = 0;
  virtual void Copy(Rows from, Rows to) = 0;
  virtual void Zero(Rows rows) = 0;

  // Rounds to nearest even. `to` is half as wide, since each of its floats holds two values, and
  // its rows start at multiples of 64 bytes.
  virtual void RoundToBf16(Rows from, Rows to) = 0;
  // sum += x
  virtual void Add(Rows x, Rows sum) = 0;
  // x *= sigmoid(gate)
  virtual void GateWithSigmoid(Rows gate, Rows x) = 0;
  // gate = activation(gate, up)
  virtual void Activate(const Activation& activation, Rows gate, Rows up) = 0;
  // x = gelu(x)
  virtual void ApplyGelu(Gelu kind, Rows x) = 0;
  // out = weight * x / sqrt(mean(x^2) + eps). `out` may be `x`.
  virtual void RmsNorm(Rows x, const float* weight, float eps, Rows out) = 0;
  // Rotary positions. `cos_sin` has, for each row, the cosine and the sine for each of some
  // adjacent pairs of values. They turn that many pairs at the end of each head of `head_dim`
  // values.
  virtual void ApplyRope(Rows cos_sin, size_t head_dim, Rows x) = 0;
  // Attention residuals: out = sum_j a_j c_j over any number of candidates c, where
  // a = softmax_j(dot(probe, c_j) / sqrt(mean(c_j^2) + eps)).
  virtual void MixResiduals(std::span<const Rows> candidates, const float* probe, float eps,
                            Rows out) = 0;

  // out = x weights^T. `out` may have any width and alignment.
  virtual void MatMul(const WeightView& weights, Rows x, Rows out) = 0;

  // Advances one sequence's `state` over the rows, in order: convolution, decay and the delta rule.
  // `out` [rows, width] gets each head's output after its RMS norm, and before the gate.
  // `inputs.beta` may have any alignment.
  virtual void RunKda(const KdaShape& shape, const KdaWeights& weights, const KdaInputs& inputs,
                      float* state, Rows out) = 0;

  // `expansion` is kv_b_proj, not in MXFP4: for each head, key_dim rows Wk, then value_dim rows Wv.
  // For each head, turns (qn, qr) in `queries` [rows, heads * query_dim] into (Wk^T qn, qr) in
  // `out` [rows, heads * cache_dim].
  virtual void AbsorbQueries(const MlaShape& shape, const WeightView& expansion, Rows queries,
                             Rows out) = 0;
  // Causal attention of one sequence. Row i is at `first_position + i`, and is already in `blocks`,
  // each [kCacheBlockPositions, cache_words]; what lies beyond the last row may be anything. Scores
  // are divided by sqrt(query_dim). `out` [rows, heads * latent_dim] gets the averaged latents.
  virtual void Attend(const MlaShape& shape, Rows absorbed_queries, size_t first_position,
                      std::span<const float* const> blocks, Rows out) = 0;
  // For each head, multiplies its part of `latents` by Wv into `out` [rows, heads * value_dim].
  virtual void ExpandValues(const MlaShape& shape, const WeightView& expansion, Rows latents,
                            Rows out) = 0;

  // Attention with no mask and no cache. Each row has heads of `head_dim` values, at most
  // kWidestHead, and each head attends to all rows of the keys. Scores are divided by
  // sqrt(head_dim).
  virtual void AttendToAll(size_t head_dim, Rows queries, Rows keys, Rows values, Rows out) = 0;

  // For each row of `logits` [rows, experts] (any width and alignment), chooses the top_k experts
  // by sigmoid(logit) + bias, best first. A NaN ranks first, and a tie goes to the lower number.
  // The weights leave out the bias. Waits for the result.
  virtual void Route(const RouterShape& shape, Rows logits, const float* bias,
                     std::span<uint32_t> experts, std::span<float> weights) = 0;
  // For each choice of each job: down(activation(gate(x), up(x))). The jobs have equal shapes.
  virtual void RunExperts(const Activation& activation, std::span<const ExpertJob> jobs,
                          size_t top_k, Rows x, Rows out) = 0;
  // out[r] = sum of weights[c] * outputs[c] over row r's choices c, in their order.
  virtual void SumExperts(Rows outputs, std::span<const float> weights, Rows out) = 0;
};

inline constexpr size_t kMatMulSlack = 32;

struct BackendOptions {
  size_t threads = 1;
  size_t ram_bytes = 0;
  size_t vram_bytes = 0;  // 0 takes what is free.
  // No row handed to an operation as input is wider, nor is an expert's hidden layer, but MatMul
  // takes kMatMulSlack times as much. A back end sizes its scratch memory from this, once, and
  // works through many rows in batches.
  size_t widest_row = 0;
};

}  // namespace deltafin
