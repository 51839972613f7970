#pragma once

// The seam between the model and the processors that run it.

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "base/threads/thread_pool.h"
#include "compute/memory.h"
#include "tensor/coding/coded_expert.h"
#include "tensor/layer_shapes.h"
#include "tensor/views.h"

namespace deltafin {

// The most GPUs that one process uses together.
inline constexpr size_t kMaxGpus = 8;

// A point in a back end's queue of operations.
class Fence {
 public:
  virtual ~Fence() = default;
  // Blocks until all that was queued before the fence has finished. Any thread may call it.
  virtual void Wait() = 0;
};

// Views a whole buffer as one row of floats.
inline Rows AllOf(const Buffer& buffer) {
  return Rows::Dense(buffer.floats(), 1, buffer.size() / sizeof(float));
}

struct UploadPart {
  std::span<const std::byte> from;  // In ram().
  std::byte* to = nullptr;          // In pool().
};

// An operation of Backend::Map, which makes each value of `out` from the same place in `in`.
struct MapOp {
  enum class Kind {
    kCopy,         // out = in
    kZero,         // out = 0
    kRoundToBf16,  // Each float of `out` gets two values of `in`, rounded to nearest even.
    kAdd,          // out += in
    kSigmoid,      // out = sigmoid(out)
    kGate,         // out *= sigmoid(in)
    kActivate,     // out = activation(gate = out, up = in)
    kGelu,         // out = gelu(out)
  };
  Kind kind = Kind::kCopy;
  Activation activation;
  Gelu gelu = Gelu::kExact;
};

// Makes a MatMul one product for each head. The heads divide the columns of the input and of the
// output equally, and head h takes the rows of the weights from first_row + h * row_step.
struct HeadSlices {
  size_t count = 1;
  size_t first_row = 0;  // This and row_step are multiples of kWidthStep.
  size_t row_step = 0;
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

// The KV cache is kept, and attended to, in blocks fixed by absolute position.
inline constexpr size_t kCacheBlockPositions = 256;
// What ChoosePositions gives in place of a position whose score is NaN.
inline constexpr uint32_t kNanPosition = 0xFFFFFFFF;
// The largest head_dim that AttendToAll takes.
inline constexpr size_t kWidestHead = 128;
// MatMul's inputs may be this many times as wide as BackendOptions::widest_row.
inline constexpr size_t kMatMulSlack = 32;

// One routed expert, and the router's choices that fell on it. Choice c takes input row c / top_k
// and gives output row c.
struct ExpertJob {
  WeightView gate, up, down;
  std::span<const uint32_t> choices;
  // If set, it holds the weights, and the views give only their shapes and their pool. It starts at
  // a multiple of kDeviceAlignment.
  CodedExpert coded;
};

// What the layers above may need to know of a back end. They never ask which one it is.
struct Traits {
  std::string description;  // Such as "cpu (AVX-512, 16 threads)".
  // Operations may return before they have run, so only operations may touch activations.
  bool is_asynchronous = false;
  // Products need thousands of rows, rather than hundreds, to reach their full speed.
  bool prefers_large_batches = false;
  bool pins_ram = false;          // Allocating RAM is slow, because the driver pins each page.
  bool vram_is_from_ram = false;  // The driver takes pool() out of the system's RAM.
  size_t weight_alignment = 1;    // Of each plane of a WeightView. It divides kDeviceAlignment.
  size_t driver_ram_bytes = 0;    // RAM outside the pools that a driver takes after it has started.
};

struct BackendOptions {
  size_t threads = 1;
  std::shared_ptr<Memory> memory = std::make_shared<Memory>();
  size_t vram_bytes = 0;    // The budget of a GPU's own memory. 0 takes what is free.
  double link_bytes_s = 0;  // Limits a GPU's uploads, to emulate a slower link. 0 is no limit.
  // No row handed to an operation as input is wider, nor is an expert's hidden layer. A back end
  // sizes its scratch memory from this, once, and works through many rows in batches.
  size_t widest_row = 0;
};

// All of the model's arithmetic, as coarse operations on F32 activations.
//
// Same bits: the result for a row depends on that row's inputs, the weights and their shapes alone.
// It does not depend on the other rows or jobs of the call, on their number, or on the threads.
// A NaN in an input must reach the output.
//
// Operations take effect in the order of the calls, but need not start before Submit or Read. Spans
// are host memory, which the caller may reuse as soon as the call returns; every other pointer is
// into pool(). One thread makes the calls, except where noted. No operation allocates from a
// pool. Unless noted, widths are multiples of kWidthStep, rows start at multiples of 128 bytes, no
// output overlaps an input, and there is at least one row. Failures throw kDevice.
class Backend {
 public:
  virtual ~Backend() = default;

  const Traits& traits() const { return traits_; }
  const std::string& Describe() const { return traits_.description; }

  const std::shared_ptr<Memory>& memory() const { return memory_; }
  // The pool that operations read and write: a GPU's VRAM, or else RAM. Freeing one of its buffers
  // waits for the operations that use it.
  MemoryPool& pool() const { return pool_; }
  MemoryPool& ram() const { return memory_->ram(); }
  // True of a CPU, and of a GPU with unified memory.
  bool works_in_ram() const { return &pool() == &ram(); }

  // A partner is another processor, which multiplies the weights in its own pool for this one: the
  // CPU, or a further GPU. It has the same memory(), and a pool that no other processor works in.
  // Add all partners before any weights are loaded. The description then names them too.
  void AddPartner(std::unique_ptr<Backend> partner);
  // The pools that hold weights: pool(), each partner's VRAM, and last RAM, into which drives read.
  std::vector<MemoryPool*> tiers() const;
  // This back end for tier 0, and otherwise the partner that works in the tier. Null for RAM if no
  // partner works there, and its weights must then be uploaded.
  Backend* ProcessorOf(size_t tier);
  const Backend* ProcessorOf(size_t tier) const;

  // Copies weights beside the queue of operations, and returns when they have arrived. Any thread
  // may call it.
  virtual void Upload(std::span<const UploadPart> parts) = 0;
  // Starts all queued operations, and returns a fence after them, or null if all have finished.
  // Call it before waiting for anything else, or the device may idle meanwhile.
  virtual std::shared_ptr<Fence> Submit() = 0;

  // Write and Read take any width and alignment, and keep any bits. Read waits for the result.
  virtual void Write(std::span<const float> from, Rows to) = 0;
  virtual void Read(Rows from, std::span<float> to) = 0;

  // kCopy, kZero and kSigmoid take any width and alignment. With kRoundToBf16 `out` is half as wide
  // as `in`, and its rows start at multiples of 64 bytes.
  virtual void Map(const MapOp& op, Rows in, Rows out) = 0;
  // out = weight * x / sqrt(mean(x^2) + eps). `out` may be `x`.
  virtual void RmsNorm(Rows x, const float* weight, float eps, Rows out) = 0;
  // out = RmsNorm(x - mean(x)) + bias. `out` may be `x`.
  virtual void LayerNorm(Rows x, const float* weight, const float* bias, float eps, Rows out) = 0;
  // Rotary position embedding. Each row of `cos_sin` has a cosine and a sine for each of n pairs.
  // They rotate the last n adjacent pairs of each head of `head_dim` values.
  virtual void ApplyRope(Rows cos_sin, size_t head_dim, Rows x) = 0;
  // Attention residuals: out = sum_j a_j c_j over any number of candidates c, where
  // a = softmax_j(dot(probe, c_j) / sqrt(mean(c_j^2) + eps)).
  virtual void MixResiduals(std::span<const Rows> candidates, const float* probe, float eps,
                            Rows out) = 0;

  // out = x weights^T, for each head. With one head, `out` may have any width and alignment.
  virtual void MatMulByHeads(const WeightView& weights, const HeadSlices& heads, Rows x,
                             Rows out) = 0;
  // For each choice of each job: down(activation(gate(x), up(x))). The jobs have equal shapes. It
  // is one operation so that the hidden layer, and the decoded weights of any coded jobs, can stay
  // in scratch memory.
  virtual void RunExperts(const Activation& activation, std::span<const ExpertJob> jobs,
                          size_t top_k, Rows x, Rows out) = 0;
  // RunExperts' decoding alone. The experts have equal groups, and their plain forms go to `plain`,
  // each at the next multiple of kDeviceAlignment. No bytes that they hold lead it out of bounds.
  virtual void DecodeExperts(std::span<const CodedExpert> experts, std::byte* plain) = 0;
  // out[r] = sum of weights[c] * outputs[c] over row r's choices c, in their order.
  virtual void SumExperts(Rows outputs, std::span<const float> weights, Rows out) = 0;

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

  // Sparse attention takes the next three steps. `first_position` and `blocks` are as in Attend.
  // scores[i][j] = sum over heads h of gates[i][h] * max(0, queries[i][h] . indexer's key j), for
  // each position j that row i sees. `queries` is [rows, heads * head_dim] of the indexer, `gates`
  // [rows, heads] of any alignment, and `scores` [rows, first_position + rows]. Unseen positions
  // may get any score, and a row may be written to the next multiple of kCacheBlockPositions.
  virtual void ScorePositions(const MlaShape& shape, Rows queries, Rows gates,
                              size_t first_position, std::span<const float* const> blocks,
                              Rows scores) = 0;
  // Fills each row of `chosen`, of any width, with the best of the positions that the row sees, as
  // uint32_t in rising order. Of equal scores the later is better, zeros of both signs and
  // subnormals are equal, and NaN is best. Row 0 sees at least `chosen.width` positions.
  virtual void ChoosePositions(Rows scores, size_t first_position, Rows chosen) = 0;
  // Attend, over the positions in each row of `chosen`, which are split into blocks in that order.
  // A row that has kNanPosition gives NaN. Only blocks that hold a chosen position are read.
  virtual void AttendToChosen(const MlaShape& shape, Rows absorbed_queries, Rows chosen,
                              std::span<const float* const> blocks, Rows out) = 0;

  // Attention with no mask and no cache. Each row has heads of `head_dim` values, at most
  // kWidestHead, and each head attends to all rows of the keys. Scores are divided by
  // sqrt(head_dim).
  virtual void AttendToAll(size_t head_dim, Rows queries, Rows keys, Rows values, Rows out) = 0;

  // Shorthands for the operations above. A back end does not implement these.
  void Copy(Rows from, Rows to) { Map({MapOp::Kind::kCopy}, from, to); }
  void Zero(Rows x) { Map({MapOp::Kind::kZero}, x, x); }
  void RoundToBf16(Rows from, Rows to) { Map({MapOp::Kind::kRoundToBf16}, from, to); }
  void Add(Rows x, Rows sum) { Map({MapOp::Kind::kAdd}, x, sum); }
  void ApplySigmoid(Rows x) { Map({MapOp::Kind::kSigmoid}, x, x); }
  void GateWithSigmoid(Rows gate, Rows x) { Map({MapOp::Kind::kGate}, gate, x); }
  void Activate(const Activation& activation, Rows gate, Rows up) {
    Map({MapOp::Kind::kActivate, activation}, up, gate);
  }
  void ApplyGelu(Gelu kind, Rows x) { Map({.kind = MapOp::Kind::kGelu, .gelu = kind}, x, x); }
  void MatMul(const WeightView& weights, Rows x, Rows out) { MatMulByHeads(weights, {}, x, out); }
  // Multiplies each head's part of `latents` by its Wv, into `out` [rows, heads * value_dim].
  void ExpandValues(const MlaShape& shape, const WeightView& expansion, Rows latents, Rows out) {
    MatMulByHeads(expansion, {shape.heads, shape.key_dim, shape.key_dim + shape.value_dim}, latents,
                  out);
  }

 protected:
  // `pool` is one of `memory`'s.
  Backend(Traits traits, std::shared_ptr<Memory> memory, MemoryPool& pool)
      : traits_(std::move(traits)), memory_(std::move(memory)), pool_(pool) {}

 private:
  Traits traits_;
  std::shared_ptr<Memory> memory_;
  MemoryPool& pool_;
  std::vector<std::unique_ptr<Backend>> partners_;  // In the order of their tiers.
};

// For the host's threads that work between the back end's operations, or during them.
inline Idling IdlingBeside(const Backend& backend) {
  return backend.traits().is_asynchronous ? Idling::kSleep : Idling::kSpin;
}

}  // namespace deltafin
