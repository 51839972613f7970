#include "compute/gpu/self_test.h"

#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <numeric>
#include <random>
#include <utility>
#include <vector>

#include "base/error.h"
#include "base/sizes.h"
#include "tensor/bf16.h"
#include "tensor/coding/encode.h"
#include "tensor/packing.h"

namespace deltafin::gpu {
namespace {

constexpr size_t kWidestRow = 2304;
constexpr size_t kArenaBytes = 4 * kMiB;
constexpr Activation kSitu = {Activation::Kind::kSitu, 4, 25};
constexpr float kEps = 1e-5F;

struct Outcome {
  std::string operation;
  std::vector<float> values;
};

// Runs the operations on one back end. The data are random, but the same every time.
class Trial {
 public:
  explicit Trial(Backend& backend)
      : backend_(backend),
        arena_(backend.pool().Allocate(kArenaBytes, "the self-test")),
        staged_(backend.ram().Allocate(kArenaBytes / 8, "the self-test")) {}

  std::vector<Outcome> Run() && {
    for (const auto part :
         {&Trial::Maps, &Trial::Rowwise, &Trial::Products, &Trial::Decoding, &Trial::Experts,
          &Trial::Kda, &Trial::Mla, &Trial::Choosing, &Trial::FullAttention}) {
      used_bytes_ = 0;
      (this->*part)();
    }
    return std::move(outcomes_);
  }

 private:
  void Maps() {
    using enum MapOp::Kind;
    const std::pair<const char*, MapOp> ops[] = {{"a copy", {kCopy}},
                                                 {"zeroing", {kZero}},
                                                 {"rounding to BF16", {kRoundToBf16}},
                                                 {"addition", {kAdd}},
                                                 {"the sigmoid", {kSigmoid}},
                                                 {"a gate", {kGate}},
                                                 {"SiLU", {kActivate}},
                                                 {"SiTU", {kActivate, kSitu}},
                                                 {"GELU", {kGelu}},
                                                 {"GELU by tanh", {kGelu, {}, Gelu::kTanh}}};
    for (const auto& [name, op] : ops) {
      const Rows out = RandomRows(3, 224, 30);
      backend_.Map(op, RandomRows(3, op.kind == kRoundToBf16 ? 448 : 224, 30), out);
      Keep(name, out);
    }
  }

  void Rowwise() {
    for (const size_t width : {96, 2144}) {
      const Rows out = RandomRows(5, width);
      backend_.RmsNorm(out, RandomRows(1, width).data, kEps, out);
      Keep("an RMS norm", out);
      const float* weight = RandomRows(1, width).data;
      backend_.LayerNorm(out, weight, RandomRows(1, width).data, kEps, out);
      Keep("a layer norm", out);
      const Rows candidates[] = {RandomRows(5, width), RandomRows(5, width), RandomRows(5, width)};
      backend_.MixResiduals(candidates, RandomRows(1, width, 0.1F).data, kEps, out);
      Keep("mixing residuals", out);
    }
    const Rows x = RandomRows(3, 192);
    backend_.ApplyRope(RandomRows(3, 32), 96, x);
    Keep("RoPE", x);
    backend_.SumExperts(RandomRows(12, 192), RandomValues(12, 1), x);
    Keep("a sum of experts", x);
  }

  // Each width ends within a chunk of the kernel that its number of rows selects.
  void Products() {
    const std::pair<const char*, Encoding> encodings[] = {{"BF16", Encoding::kBf16},
                                                          {"MXFP4", Encoding::kMxfp4},
                                                          {"packed", Encoding::kPacked},
                                                          {"int8", Encoding::kInt8}};
    for (const auto& [name, encoding] : encodings) {
      for (const auto& [rows, cols] : {std::pair<size_t, size_t>(1, 1184), {7, 416}, {35, 288}}) {
        const Rows out = RandomRows(rows, 70);
        backend_.MatMul(RandomWeights({encoding, out.width, cols}), RandomRows(rows, cols), out);
        Keep(fmt::format("a product of {} weights and {} inputs", name, rows), out);
      }
    }
    // A tile that is at most a quarter or a half full has a loop of its own.
    for (const size_t rows : {70, 90}) {
      const Rows out = RandomRows(rows, 3);
      backend_.MatMul(RandomWeights({Encoding::kBf16, out.width, 256}), RandomRows(rows, 256), out);
      Keep(fmt::format("a product of BF16 weights and {} inputs", rows), out);
    }
  }

  // The rare values are dense in one stream, whose tails then take the decoder's longest paths.
  void Decoding() {
    constexpr size_t kGroups = 8 * kStreamGroups + 3 * kCodedGroupStep;
    const CodedExpert expert = RandomCodedExpert(kGroups, kStreamGroups);
    const Rows out = RandomRows(1, expert.plain_bytes() / sizeof(float));
    backend_.DecodeExperts({&expert, 1}, reinterpret_cast<std::byte*>(out.data));
    Keep("a decoded expert", out);
    // As floats, the words that are NaNs would all be alike.
    const std::vector<float> words = std::exchange(outcomes_.back().values, {});
    for (const std::byte byte : std::as_bytes(std::span(words)))
      outcomes_.back().values.push_back(std::to_integer<uint8_t>(byte));
  }

  void Experts() {
    constexpr size_t kTopK = 2;
    std::vector<uint32_t> choices(40);
    std::iota(choices.rbegin(), choices.rend(), 0);
    std::vector<ExpertJob> jobs;
    for (const auto& [first, count] : {std::pair<size_t, size_t>(0, 35), {35, 1}, {36, 4}}) {
      jobs.push_back(
          {RandomWeights({Encoding::kMxfp4, 32, 64}), RandomWeights({Encoding::kMxfp4, 32, 64}),
           RandomWeights({Encoding::kMxfp4, 64, 32}), std::span(choices).subspan(first, count)});
    }
    const Rows out = RandomRows(choices.size(), 64);
    backend_.RunExperts(kSitu, jobs, kTopK, RandomRows(choices.size() / kTopK, 64), out);
    Keep("routed experts", out);
    for (ExpertJob& job : std::span(jobs).first(2)) job.coded = RandomCodedExpert(192, 64);
    backend_.RunExperts(kSitu, jobs, kTopK, RandomRows(choices.size() / kTopK, 64), out);
    Keep("coded experts", out);
  }

  void Kda() {
    constexpr size_t kTokens = 3;
    for (const KdaShape& shape : {KdaShape{2, 128, 4, -5.0F, kEps}, {1, 96, 2, {}, kEps}}) {
      const auto rows = [&](size_t count) { return RandomRows(count, shape.width()); };
      const Rows rates = RandomRows(1, kWidthStep);
      backend_.ApplySigmoid(rates);
      const KdaWeights weights = {rows(3 * shape.conv_taps).data, rates.data, rows(1).data,
                                  rows(1).data};
      const KdaInputs inputs = {rows(kTokens), rows(kTokens), rows(kTokens), rows(kTokens),
                                RandomRows(kTokens, shape.heads)};
      const Rows state = RandomRows(1, shape.state_values());
      const Rows out = rows(kTokens);
      backend_.RunKda(shape, weights, inputs, state.data, out);
      Keep("KDA", out);
      Keep("KDA's state", state);
    }
  }

  // The rows lie on both sides of the end of a block.
  void Mla() {
    constexpr size_t kTokens = 3;
    for (const auto& [type, encoding] :
         {std::pair(CacheType::kF32, Encoding::kPacked), {CacheType::kBf16, Encoding::kInt8}}) {
      const MlaShape shape = {3, 64, 32, 32, 32, type, {35, 32, 5}};
      const WeightView expansion = RandomWeights({encoding, shape.heads * 64, shape.latent_dim});
      const Rows absorbed = RandomRows(kTokens, shape.heads * shape.cache_dim());
      backend_.AbsorbQueries(shape, expansion, RandomRows(kTokens, shape.heads * shape.query_dim()),
                             absorbed);
      Keep("absorbing queries", absorbed);

      Rows cache = RandomRows(2 * kCacheBlockPositions, shape.entry_dim());
      if (type == CacheType::kBf16) {
        const Rows rounded = RandomRows(cache.count, shape.cache_words());
        backend_.RoundToBf16(cache, rounded);
        cache = rounded;
      }
      const float* const blocks[] = {cache.data, cache.row(kCacheBlockPositions)};
      const Rows latents = RandomRows(kTokens, shape.heads * shape.latent_dim);
      backend_.Attend(shape, RandomRows(kTokens, absorbed.width), kCacheBlockPositions - 1, blocks,
                      latents);
      Keep("latent attention", latents);

      const Rows values = RandomRows(kTokens, shape.heads * shape.value_dim);
      backend_.ExpandValues(shape, expansion, latents, values);
      Keep("expanding values", values);

      SparseAttention(shape, absorbed, blocks);
    }
  }

  // The lists are not the GPU's own choice, so that a wrong one cannot lead it out of the cache.
  void SparseAttention(const MlaShape& shape, Rows absorbed, std::span<const float* const> blocks) {
    const IndexerShape& indexer = shape.indexer;
    const Rows queries = RandomRows(1, indexer.heads * indexer.head_dim);
    const Rows gates = RandomRows(1, indexer.heads);
    const Rows scores =
        RandomRows(1, 2 * kCacheBlockPositions).Columns(0, kCacheBlockPositions + 9);
    backend_.ScorePositions(shape, queries, gates, scores.width - 1, blocks, scores);
    Keep("the indexer's scores", scores);

    std::vector<float> lists(2 * indexer.top_k);
    for (float& word : lists)
      word = std::bit_cast<float>(static_cast<uint32_t>(random_() % (2 * kCacheBlockPositions)));
    lists.back() = std::bit_cast<float>(kNanPosition);
    const Rows chosen = RandomRows(2, kWidthStep).Columns(0, indexer.top_k);
    backend_.Write(lists, chosen);
    const Rows latents = RandomRows(2, shape.heads * shape.latent_dim);
    backend_.AttendToChosen(shape, absorbed.Slice(0, 2), chosen, blocks, latents);
    Keep("sparse attention", latents);
  }

  // The positions fill more than one chunk. Taking half puts the threshold near the tied zeros.
  void Choosing() {
    constexpr size_t kPositions = 4224;
    const Rows chosen = RandomRows(2, kPositions / 2);
    backend_.ChoosePositions(RandomRows(2, kPositions), kPositions - 2, chosen);
    Keep("the chosen positions", chosen);
  }

  void FullAttention() {
    const auto rows = [&] { return RandomRows(70, 32); };
    const Rows queries = rows();
    const Rows keys = rows();
    const Rows values = rows();
    const Rows out = rows();
    backend_.AttendToAll(32, queries, keys, values, out);
    Keep("the vision encoder's attention", out);
  }

  // A few values are zeros or subnormal.
  std::vector<float> RandomValues(size_t count, float limit) {
    std::vector<float> values(count);
    for (float& value : values) {
      const uint32_t bits = random_();
      value = bits % 64 == 0
                  ? std::bit_cast<float>(bits & (bits % 128 == 0 ? 0x807FFFFF : 1U << 31))
                  : static_cast<float>(std::bit_cast<int32_t>(bits)) * 0x1p-31F * limit;
    }
    return values;
  }

  Rows RandomRows(size_t count, size_t width, float limit = 2) {
    const Rows rows =
        Rows::Dense(reinterpret_cast<float*>(Take(count * width * sizeof(float))), count, width);
    backend_.Write(RandomValues(count * width, limit), rows);
    return rows;
  }

  WeightView RandomWeights(MatrixShape shape) {
    std::vector<uint16_t> bf16(shape.rows * shape.cols);
    std::ranges::transform(RandomValues(bf16.size(), 0.1F), bf16.begin(), FloatToBf16);
    const auto source = std::as_bytes(std::span(bf16));
    if (shape.encoding == Encoding::kPacked) shape = PackedShape(source, shape.rows, shape.cols);
    std::vector<std::byte> values(shape.value_bytes());
    std::vector<std::byte> scales(shape.scale_bytes());
    if (shape.encoding == Encoding::kPacked) {
      const bool fits = Pack(source, shape, values, scales);
      DELTAFIN_ASSERT(fits);
    } else if (shape.encoding == Encoding::kInt8) {
      RoundToInt8(source, shape, values, scales);
    } else {
      std::ranges::copy(source.first(values.size()), values.begin());
      for (std::byte& scale : scales) scale = static_cast<std::byte>(118 + random_() % 6);
      // In a tall matrix of MXFP4, the last rows try the ends of the scales' range.
      if (shape.encoding == Encoding::kMxfp4 && shape.rows > 64) {
        const size_t groups = shape.cols / kMxfp4Group;
        std::fill_n(scales.rbegin(), groups, std::byte{1});
        scales[scales.size() - groups - 1] = std::byte{244};
        scales[scales.size() - 2 * groups - 1] = std::byte{255};
      }
    }
    return {shape, Upload(values), Upload(scales), &backend_.pool()};
  }

  // Under the commonest scale, only the first `varied_groups` have more than seven values.
  CodedExpert RandomCodedExpert(size_t groups, size_t varied_groups) {
    constexpr unsigned kScale = 121;
    Bytes plain(groups * (kGroupValueBytes + 1));
    for (size_t group = 0; group < groups; ++group) {
      const unsigned lower = std::countr_zero(random_()) / 2;
      plain[groups * kGroupValueBytes + group] = static_cast<std::byte>(kScale - lower);
      const unsigned kinds = lower > 0 || group < varied_groups ? 16 : 7;
      for (std::byte& pair : std::span(plain).subspan(group * kGroupValueBytes, kGroupValueBytes)) {
        const uint32_t bits = random_();
        pair = static_cast<std::byte>(bits % kinds | (bits >> 16) % kinds << 4);
      }
    }
    const std::optional<EncodedExpert> encoded = EncodeExpert(plain, SIZE_MAX);
    DELTAFIN_ASSERT(encoded.has_value());
    return {Upload(encoded->coded), encoded->coded.size(), groups};
  }

  const std::byte* Upload(std::span<const std::byte> bytes) {
    if (bytes.empty()) return nullptr;
    DELTAFIN_ASSERT(bytes.size() <= staged_.size());
    std::ranges::copy(bytes, staged_.data());
    const UploadPart part = {{staged_.data(), bytes.size()}, Take(bytes.size())};
    backend_.Upload({&part, 1});
    return part.to;
  }

  std::byte* Take(size_t bytes) {
    std::byte* const taken = arena_.data() + used_bytes_;
    used_bytes_ += RoundUp(bytes, kDeviceAlignment);
    DELTAFIN_ASSERT(used_bytes_ <= arena_.size());
    return taken;
  }

  void Keep(std::string operation, Rows rows) {
    outcomes_.push_back({std::move(operation), std::vector<float>(rows.count * rows.width)});
    backend_.Read(rows, outcomes_.back().values);
  }

  Backend& backend_;
  Buffer arena_;
  Buffer staged_;
  size_t used_bytes_ = 0;
  std::mt19937 random_{1};  // NOLINT(bugprone-random-generator-seed): both trials draw alike.
  std::vector<Outcome> outcomes_;
};

}  // namespace

BackendOptions SelfTestOptions() { return {.widest_row = kWidestRow}; }

std::optional<std::string> FindDifference(Backend& tested, Backend& trusted) {
  const std::vector<Outcome> found = Trial(tested).Run();
  const std::vector<Outcome> expected = Trial(trusted).Run();
  for (size_t i = 0; i < found.size(); ++i) {
    for (size_t at = 0; at < found[i].values.size(); ++at) {
      const float value = found[i].values[at];
      const float right = expected[i].values[at];
      if (std::bit_cast<uint32_t>(value) == std::bit_cast<uint32_t>(right)) continue;
      if (std::isnan(value) && std::isnan(right)) continue;
      return fmt::format("value {} of {} is {:a} instead of {:a}", at, found[i].operation, value,
                         right);
    }
  }
  return std::nullopt;
}

}  // namespace deltafin::gpu
