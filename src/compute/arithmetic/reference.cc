// docs/internals/arithmetic.md says in words what this file does.

#include "compute/arithmetic/reference.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <functional>
#include <limits>
#include <numeric>
#include <tuple>
#include <vector>

#include "compute/arithmetic/scalar.h"
#include "tensor/bf16.h"
#include "tensor/coding/decode.h"
#include "tensor/packing.h"

namespace deltafin {
namespace scalar {
namespace {

using Vector = std::vector<float>;

float Dot(const float* a, const float* b, size_t width) {
  std::array<float, kDotChains> chains{};
  for (size_t i = 0; i < width; ++i) {
    float& chain = chains[i % kWidthStep / 2];
    chain = Fma(a[i], b[i], chain);
  }
  float sum = chains[0];
  for (size_t i = 1; i < kDotChains; ++i) sum = Add(sum, chains[i]);
  return sum;
}

// sum += factor * x, where the first term of a sum is only multiplied.
void AddTerm(bool is_first, float factor, const float* x, size_t width, float* sum) {
  for (size_t i = 0; i < width; ++i) {
    sum[i] = is_first ? Mul(factor, x[i]) : Fma(factor, x[i], sum[i]);
  }
}

void Normalize(const float* x, const float* weight, float eps, size_t width, float* out) {
  const float factor = InverseRms(Dot(x, x, width), static_cast<float>(width), eps);
  for (size_t i = 0; i < width; ++i) out[i] = Mul(weight[i], Mul(x[i], factor));
}

float Activated(const Activation& activation, float gate, float up) {
  if (activation.kind == Activation::Kind::kSilu) return Mul(Silu(gate), up);
  return Situ(gate, up, activation.gate_cap, activation.up_cap);
}

float Mxfp4Weight(unsigned code, unsigned scale) {
  constexpr std::array kMagnitudes = {0.0F, 0.5F, 1.0F, 1.5F, 2.0F, 3.0F, 4.0F, 6.0F};
  if (scale == 255) return std::numeric_limits<float>::quiet_NaN();
  const float magnitude = std::ldexp(kMagnitudes[code & 7], static_cast<int>(scale) - 127);
  return (code & 8) != 0 ? -magnitude : magnitude;
}

// One row's weights. Those of int8 are its bytes, without the row's scale.
Vector RestoreRow(const WeightView& weights, size_t row) {
  const MatrixShape& shape = weights.shape;
  const std::byte* values = weights.values + row * shape.row_bytes();
  std::vector<std::byte> unpacked;
  if (shape.encoding == Encoding::kPacked) {
    unpacked.resize(2 * shape.cols);
    UnpackRows(shape, {weights.values, shape.value_bytes()}, {weights.scales, shape.scale_bytes()},
               row, unpacked);
    values = unpacked.data();
  }
  Vector restored(shape.cols);
  for (size_t i = 0; i < shape.cols; ++i) {
    if (shape.encoding == Encoding::kInt8) {
      restored[i] = static_cast<int8_t>(values[i]);
    } else if (shape.encoding == Encoding::kMxfp4) {
      const std::byte scale = weights.scales[(row * shape.cols + i) / kMxfp4Group];
      restored[i] = Mxfp4Weight(static_cast<unsigned>(values[i / 2] >> (i % 2 * 4)) & 15,
                                static_cast<unsigned>(scale));
    } else {
      restored[i] = LoadBf16(values, i);
    }
  }
  return restored;
}

// `value` times the row's scale, if the matrix has such scales.
float WithRowScale(const WeightView& weights, size_t row, float value) {
  if (weights.shape.encoding != Encoding::kInt8) return value;
  float scale = 0;
  std::memcpy(&scale, weights.scales + row * sizeof scale, sizeof scale);
  return Mul(value, scale);
}

void MultiplyRows(const WeightView& weights, size_t first_row, Rows x, Rows out) {
  for (size_t output = 0; output < out.width; ++output) {
    const Vector row = RestoreRow(weights, first_row + output);
    for (size_t i = 0; i < x.count; ++i) {
      out.row(i)[output] =
          WithRowScale(weights, first_row + output, Dot(row.data(), x.row(i), x.width));
    }
  }
}

// One query's attention, taken a block of positions at a time.
class Softmax {
 public:
  Softmax(const float* query, size_t scaled_dim, float* out)
      : query_(query), scale_(InverseSqrt(static_cast<float>(scaled_dim))), out_(out) {}

  void AddBlock(Rows keys, Rows values) {
    Vector scores(keys.count);
    float peak = -std::numeric_limits<float>::infinity();
    for (size_t position = 0; position < keys.count; ++position) {
      float sum = 0;
      for (size_t i = 0; i < keys.width; ++i) sum = Fma(query_[i], keys.row(position)[i], sum);
      scores[position] = Mul(sum, scale_);
      peak = Larger(peak, scores[position]);
    }
    float total = 0;
    Vector sums(values.width);
    for (size_t position = 0; position < keys.count; ++position) {
      const float weight = Exponentiate(Sub(scores[position], peak));
      total = Add(total, weight);
      AddTerm(false, weight, values.row(position), values.width, sums.data());
    }
    Merge(peak, total, sums);
  }

  void Finish() { AddTerm(true, Reciprocal(total_), sums_.data(), sums_.size(), out_); }

 private:
  void Merge(float peak, float total, const Vector& sums) {
    if (sums_.empty()) {
      peak_ = peak;
      total_ = total;
      sums_ = sums;
      return;
    }
    const float highest = Larger(peak_, peak);
    const float kept = Exponentiate(Sub(peak_, highest));
    const float added = Exponentiate(Sub(peak, highest));
    peak_ = highest;
    total_ = Fma(added, total, Mul(kept, total_));
    for (size_t i = 0; i < sums.size(); ++i) sums_[i] = Fma(added, sums[i], Mul(kept, sums_[i]));
  }

  const float* query_;
  float scale_;
  float* out_;
  float peak_ = 0;
  float total_ = 0;
  Vector sums_;
};

std::vector<uint32_t> FirstPositions(size_t count) {
  std::vector<uint32_t> positions(count);
  std::iota(positions.begin(), positions.end(), 0);
  return positions;
}

// A position's entry in the KV cache, in F32.
Vector CacheEntry(const MlaShape& shape, std::span<const float* const> blocks, size_t position) {
  Vector entry(shape.entry_dim(), std::numeric_limits<float>::quiet_NaN());
  if (position == kNanPosition) return entry;
  const float* cached = blocks[position / kCacheBlockPositions] +
                        position % kCacheBlockPositions * shape.cache_words();
  for (size_t i = 0; i < entry.size(); ++i) {
    entry[i] = shape.cache_type == CacheType::kF32
                   ? cached[i]
                   : LoadBf16(reinterpret_cast<const std::byte*>(cached), i);
  }
  return entry;
}

void AttendOneRow(const MlaShape& shape, const float* queries, std::span<const uint32_t> positions,
                  std::span<const float* const> blocks, float* out) {
  const size_t dim = shape.cache_dim();
  std::vector<Softmax> heads;
  heads.reserve(shape.heads);
  for (size_t head = 0; head < shape.heads; ++head) {
    heads.emplace_back(queries + head * dim, shape.query_dim(), out + head * shape.latent_dim);
  }
  Vector block(kCacheBlockPositions * dim);
  for (size_t first = 0; first < positions.size(); first += kCacheBlockPositions) {
    const Rows keys =
        Rows::Dense(block.data(), std::min(kCacheBlockPositions, positions.size() - first), dim);
    for (size_t i = 0; i < keys.count; ++i) {
      std::copy_n(CacheEntry(shape, blocks, positions[first + i]).begin(), dim, keys.row(i));
    }
    for (Softmax& head : heads) head.AddBlock(keys, keys.Columns(0, shape.latent_dim));
  }
  for (Softmax& head : heads) head.Finish();
}

float IndexScore(const IndexerShape& shape, const float* queries, const float* gates,
                 const float* key) {
  float score = 0;
  for (size_t first = 0; first < shape.heads; first += kIndexChainHeads) {
    float chain = 0;
    for (size_t head = first; head < std::min(first + kIndexChainHeads, shape.heads); ++head) {
      const float* query = queries + head * shape.head_dim;
      float dot = 0;
      for (size_t i = 0; i < shape.head_dim; ++i) dot = Fma(query[i], key[i], dot);
      chain = Fma(gates[head], IfLess(dot, 0, 0, dot), chain);
    }
    score = first == 0 ? chain : Add(score, chain);
  }
  return score;
}

// Convolves one token's q, k or v, and moves it into the history [taps - 1, width].
Vector Convolve(const KdaShape& shape, const float* taps, const float* token, float* history) {
  const size_t width = shape.width();
  Vector inputs(history, history + (shape.conv_taps - 1) * width);
  inputs.insert(inputs.end(), token, token + width);
  Vector out(width);
  for (size_t i = 0; i < inputs.size(); ++i)
    out[i % width] = Fma(taps[i], inputs[i], out[i % width]);
  std::ranges::transform(out, out.begin(), Silu);
  std::copy(inputs.begin() + width, inputs.end(), history);
  return out;
}

void ScaleToLength(float length, size_t dim, float* x) {
  AddTerm(true, Mul(length, InverseSqrt(Add(Dot(x, x, dim), kKdaLengthEps))), x, dim, x);
}

// The sum over the keys of factors[key] * state[key][column].
float SumOverKeys(const float* factors, Rows state, size_t column) {
  float sum = 0;
  for (size_t first = 0; first < state.count; first += kKdaChainKeys) {
    float chain = 0;
    for (size_t key = first; key < first + kKdaChainKeys; ++key) {
      chain = Fma(factors[key], state.row(key)[column], chain);
    }
    sum = first == 0 ? chain : Add(sum, chain);
  }
  return sum;
}

float MapValue(const MapOp& op, float in, float out) {
  switch (op.kind) {
    case MapOp::Kind::kAdd:
      return Add(out, in);
    case MapOp::Kind::kSigmoid:
      return Sigmoid(out);
    case MapOp::Kind::kGate:
      return Mul(out, Sigmoid(in));
    case MapOp::Kind::kActivate:
      return Activated(op.activation, out, in);
    case MapOp::Kind::kGelu:
      return op.gelu == Gelu::kExact ? ExactGelu(out) : TanhGelu(out);
    case MapOp::Kind::kCopy:
      return in;
    default:
      return 0;
  }
}

class Reference final : public Backend {
 public:
  explicit Reference(const BackendOptions& options)
      : Backend({.description = "cpu (scalar, 1 thread)"}, options.memory, options.memory->ram()) {}

  void Upload(std::span<const UploadPart> parts) override {
    for (const UploadPart& part : parts) std::ranges::copy(part.from, part.to);
  }

  std::shared_ptr<Fence> Submit() override { return nullptr; }

  void Write(std::span<const float> from, Rows to) override {
    for (size_t row = 0; row < to.count; ++row) {
      std::copy_n(from.data() + row * to.width, to.width, to.row(row));
    }
  }

  void Read(Rows from, std::span<float> to) override {
    Copy(from, Rows::Dense(to.data(), from.count, from.width));
  }

  void Map(const MapOp& op, Rows in, Rows out) override {
    const auto round = [](float x) -> Bits { return std::isnan(x) ? 0x7FC0 : FloatToBf16(x); };
    for (size_t row = 0; row < out.count; ++row) {
      const float* x = in.row(row);
      for (size_t i = 0; i < out.width; ++i) {
        out.row(row)[i] = op.kind == MapOp::Kind::kRoundToBf16
                              ? FromBits(round(x[2 * i]) | round(x[2 * i + 1]) << 16)
                              : MapValue(op, x[i], out.row(row)[i]);
      }
    }
  }

  void RmsNorm(Rows x, const float* weight, float eps, Rows out) override {
    for (size_t i = 0; i < x.count; ++i) Normalize(x.row(i), weight, eps, x.width, out.row(i));
  }

  void LayerNorm(Rows x, const float* weight, const float* bias, float eps, Rows out) override {
    const Vector ones(x.width, 1);
    for (size_t row = 0; row < x.count; ++row) {
      const float mean = Divide(Dot(x.row(row), ones.data(), x.width), static_cast<float>(x.width));
      float* y = out.row(row);
      for (size_t i = 0; i < x.width; ++i) y[i] = Sub(x.row(row)[i], mean);
      Normalize(y, weight, eps, x.width, y);
      for (size_t i = 0; i < x.width; ++i) y[i] = scalar::Add(y[i], bias[i]);
    }
  }

  void ApplyRope(Rows cos_sin, size_t head_dim, Rows x) override {
    for (size_t row = 0; row < x.count; ++row) {
      const float* turn = cos_sin.row(row);
      for (size_t end = head_dim; end <= x.width; end += head_dim) {
        float* pairs = x.row(row) + end - cos_sin.width;
        for (size_t i = 0; i < cos_sin.width; i += 2) {
          const float first = pairs[i];
          pairs[i] = Sub(Mul(first, turn[i]), Mul(pairs[i + 1], turn[i + 1]));
          pairs[i + 1] = scalar::Add(Mul(pairs[i + 1], turn[i]), Mul(first, turn[i + 1]));
        }
      }
    }
  }

  void MixResiduals(std::span<const Rows> candidates, const float* probe, float eps,
                    Rows out) override {
    for (size_t row = 0; row < out.count; ++row) {
      Vector shares;
      float peak = -std::numeric_limits<float>::infinity();
      for (const Rows& candidate : candidates) {
        const float* c = candidate.row(row);
        const float factor = InverseRms(Dot(c, c, out.width), static_cast<float>(out.width), eps);
        shares.push_back(Mul(Dot(probe, c, out.width), factor));
        peak = Larger(peak, shares.back());
      }
      float total = 0;
      for (float& share : shares) {
        share = Exponentiate(Sub(share, peak));
        total = scalar::Add(total, share);
      }
      for (size_t i = 0; i < shares.size(); ++i) {
        AddTerm(i == 0, Divide(shares[i], total), candidates[i].row(row), out.width, out.row(row));
      }
    }
  }

  void MatMulByHeads(const WeightView& weights, const HeadSlices& heads, Rows x,
                     Rows out) override {
    const size_t cols = weights.shape.cols;
    const size_t outputs = out.width / heads.count;
    for (size_t head = 0; head < heads.count; ++head) {
      MultiplyRows(weights, heads.first_row + head * heads.row_step, x.Columns(head * cols, cols),
                   out.Columns(head * outputs, outputs));
    }
  }

  void RunExperts(const Activation& activation, std::span<const ExpertJob> jobs, size_t top_k,
                  Rows x, Rows out) override {
    for (ExpertJob job : jobs) {
      std::vector<std::byte> plain(job.coded.plain_bytes());
      if (job.coded) {
        DecodeExperts({&job.coded, 1}, plain.data());
        size_t group = 0;
        for (WeightView* view : {&job.gate, &job.up, &job.down}) {
          view->values = &plain[group * kGroupValueBytes];
          view->scales = &plain[job.coded.value_bytes() + group];
          group += view->shape.scale_bytes();
        }
      }
      const size_t hidden = job.gate.shape.rows;
      Vector scratch(2 * hidden);
      const Rows gate = Rows::Dense(scratch.data(), 1, hidden);
      const Rows up = Rows::Dense(scratch.data() + hidden, 1, hidden);
      for (const uint32_t choice : job.choices) {
        MatMul(job.gate, x.Slice(choice / top_k, 1), gate);
        MatMul(job.up, x.Slice(choice / top_k, 1), up);
        Activate(activation, gate, up);
        MatMul(job.down, gate, out.Slice(choice, 1));
      }
    }
  }

  void DecodeExperts(std::span<const CodedExpert> experts, std::byte* plain) override {
    for (const CodedExpert& expert : experts) {
      DecodeStreams(expert, 0, CountStreams(expert.groups), plain, plain + expert.value_bytes(),
                    PlainCoder());
      plain += RoundUp(expert.plain_bytes(), kDeviceAlignment);
    }
  }

  void SumExperts(Rows outputs, std::span<const float> weights, Rows out) override {
    const size_t top_k = outputs.count / out.count;
    for (size_t i = 0; i < outputs.count; ++i) {
      AddTerm(i % top_k == 0, weights[i], outputs.row(i), out.width, out.row(i / top_k));
    }
  }

  void RunKda(const KdaShape& shape, const KdaWeights& weights, const KdaInputs& inputs,
              float* state, Rows out) override {
    const size_t dim = shape.head_dim;
    for (size_t row = 0; row < out.count; ++row) {
      const auto convolve = [&](size_t part, Rows tokens) {
        return Convolve(
            shape, weights.conv + part * shape.conv_taps * shape.width(), tokens.row(row),
            state + shape.matrix_values() + part * (shape.conv_taps - 1) * shape.width());
      };
      Vector q = convolve(0, inputs.q);
      Vector k = convolve(1, inputs.k);
      const Vector v = convolve(2, inputs.v);
      for (size_t head = 0; head < shape.heads; ++head) {
        const size_t first = head * dim;
        ScaleToLength(InverseSqrt(static_cast<float>(dim)), dim, &q[first]);
        ScaleToLength(1, dim, &k[first]);
        const Rows cells = Rows::Dense(state + first * dim, dim, dim);
        for (size_t key = 0; key < dim; ++key) {
          const float s =
              scalar::Add(inputs.decay.row(row)[first + key], weights.decay_bias[first + key]);
          const float rate = weights.decay_rate[head];
          const float decay = shape.lower_bound ? BoundedDecay(s, rate, *shape.lower_bound)
                                                : UnboundedDecay(s, rate);
          AddTerm(true, decay, cells.row(key), dim, cells.row(key));
        }
        const float beta = Sigmoid(inputs.beta.row(row)[head]);
        float* output = out.row(row) + first;
        for (size_t i = 0; i < dim; ++i) {
          const float error = Mul(beta, Sub(v[first + i], SumOverKeys(&k[first], cells, i)));
          for (size_t key = 0; key < dim; ++key) {
            cells.row(key)[i] = Fma(k[first + key], error, cells.row(key)[i]);
          }
          output[i] = SumOverKeys(&q[first], cells, i);
        }
        Normalize(output, weights.norm, shape.norm_eps, dim, output);
      }
    }
  }

  void AbsorbQueries(const MlaShape& shape, const WeightView& expansion, Rows queries,
                     Rows out) override {
    Zero(out);
    for (size_t head = 0; head < shape.heads; ++head) {
      const Rows from = queries.Columns(head * shape.query_dim(), shape.query_dim());
      const Rows to = out.Columns(head * shape.cache_dim(), shape.cache_dim());
      for (size_t key = 0; key < shape.key_dim; ++key) {
        const size_t row = head * (shape.key_dim + shape.value_dim) + key;
        Vector weights = RestoreRow(expansion, row);
        for (float& weight : weights) weight = WithRowScale(expansion, row, weight);
        for (size_t i = 0; i < from.count; ++i) {
          AddTerm(false, from.row(i)[key], weights.data(), shape.latent_dim, to.row(i));
        }
      }
      Copy(from.Columns(shape.key_dim, shape.shared_key_dim),
           to.Columns(shape.latent_dim, shape.shared_key_dim));
    }
  }

  void Attend(const MlaShape& shape, Rows absorbed_queries, size_t first_position,
              std::span<const float* const> blocks, Rows out) override {
    for (size_t row = 0; row < out.count; ++row) {
      AttendOneRow(shape, absorbed_queries.row(row), FirstPositions(first_position + row + 1),
                   blocks, out.row(row));
    }
  }

  void ScorePositions(const MlaShape& shape, Rows queries, Rows gates, size_t first_position,
                      std::span<const float* const> blocks, Rows scores) override {
    for (size_t row = 0; row < scores.count; ++row) {
      for (size_t position = 0; position <= first_position + row; ++position) {
        const Vector entry = CacheEntry(shape, blocks, position);
        scores.row(row)[position] = IndexScore(shape.indexer, queries.row(row), gates.row(row),
                                               entry.data() + shape.cache_dim());
      }
    }
  }

  void ChoosePositions(Rows scores, size_t first_position, Rows chosen) override {
    for (size_t row = 0; row < chosen.count; ++row) {
      const float* score = scores.row(row);
      const auto rank = [&](uint32_t position) {
        const bool is_nan = std::isnan(score[position]);
        return std::tuple(is_nan, is_nan ? 0 : Flush(score[position]), position);
      };
      std::vector<uint32_t> best = FirstPositions(first_position + row + 1);
      std::ranges::sort(best, std::greater(), rank);
      best.resize(chosen.width);
      std::ranges::sort(best);
      std::ranges::replace_if(
          best, [&](uint32_t at) { return std::isnan(score[at]); }, kNanPosition);
      std::memcpy(chosen.row(row), best.data(), std::span(best).size_bytes());
    }
  }

  void AttendToChosen(const MlaShape& shape, Rows absorbed_queries, Rows chosen,
                      std::span<const float* const> blocks, Rows out) override {
    std::vector<uint32_t> positions(chosen.width);
    for (size_t row = 0; row < out.count; ++row) {
      std::memcpy(positions.data(), chosen.row(row), std::span(positions).size_bytes());
      AttendOneRow(shape, absorbed_queries.row(row), positions, blocks, out.row(row));
    }
  }

  void AttendToAll(size_t head_dim, Rows queries, Rows keys, Rows values, Rows out) override {
    for (size_t row = 0; row < queries.count; ++row) {
      for (size_t column = 0; column < queries.width; column += head_dim) {
        Softmax softmax(queries.row(row) + column, head_dim, out.row(row) + column);
        for (size_t first = 0; first < keys.count; first += kCacheBlockPositions) {
          const size_t count = std::min(kCacheBlockPositions, keys.count - first);
          softmax.AddBlock(keys.Slice(first, count).Columns(column, head_dim),
                           values.Slice(first, count).Columns(column, head_dim));
        }
        softmax.Finish();
      }
    }
  }
};

}  // namespace
}  // namespace scalar

std::unique_ptr<Backend> MakeReferenceBackend(const BackendOptions& options) {
  return std::make_unique<scalar::Reference>(options);
}

}  // namespace deltafin
