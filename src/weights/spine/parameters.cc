#include "weights/spine/parameters.h"

#include <cstring>

#include "base/portable_math.h"
#include "base/sizes.h"
#include "tensor/bf16.h"

namespace deltafin {
namespace {

using LayerValues = std::map<Role, std::vector<float>>;

size_t PaddedValues(size_t values) { return RoundUp(values, kDeviceAlignment / sizeof(float)); }

LayerValues ReadLayer(const Catalog& catalog, const std::vector<TensorSpec>& specs,
                      io::Reader& reader, MemoryPool& host) {
  ValueBatch batch;
  for (const TensorSpec& spec : specs) {
    batch.Add(catalog.LocateValues(spec.id, 0, CountValues(spec.shape)));
  }
  const Buffer buffer = host.Allocate(batch.buffer_bytes, "reading norms and biases");
  // A nominal catalog has nothing to read.
  if (!batch.reads.empty()) reader.ReadNow(batch.reads, buffer.data());

  LayerValues layer;
  for (size_t i = 0; i < specs.size(); ++i) {
    std::vector<float>& values = layer[specs[i].id.role];
    values.resize(CountValues(specs[i].shape));
    const std::byte* stored = buffer.data() + batch.members[i].offset;
    if (batch.members[i].is_f32) {
      std::memcpy(values.data(), stored, values.size() * sizeof(float));
    } else {
      for (size_t j = 0; j < values.size(); ++j) values[j] = LoadBf16(stored, j);
    }
  }
  return layer;
}

void FoldMix(LayerValues& layer, Role norm_role, Role probe_role) {
  const auto norm = layer.extract(norm_role);
  if (norm.empty()) return;
  std::vector<float>& probe = layer.at(probe_role);
  for (size_t i = 0; i < probe.size(); ++i) probe[i] *= norm.mapped()[i];
}

// Joins the three convolutions under kQueryConv, turning [channel, tap] into [tap, channel].
void PrepareKda(const KdaShape& shape, LayerValues& layer) {
  if (!layer.contains(Role::kQueryConv)) return;
  std::vector<float> joined;
  for (const Role role : {Role::kQueryConv, Role::kKeyConv, Role::kValueConv}) {
    const auto conv = layer.extract(role);
    for (size_t tap = 0; tap < shape.conv_taps; ++tap) {
      for (size_t channel = 0; channel < shape.width(); ++channel) {
        joined.push_back(conv.mapped()[channel * shape.conv_taps + tap]);
      }
    }
  }
  layer[Role::kQueryConv] = std::move(joined);
  for (float& rate : layer.at(Role::kDecayLogRate)) rate = portable::Exp(rate);
}

}  // namespace

Parameters::Parameters(const Catalog& catalog, io::Reader& reader, Backend& backend)
    : memory_(backend.pool().Allocate(Bytes(catalog.config), "norms and biases")) {
  std::map<size_t, std::vector<TensorSpec>> specs_by_layer;
  for (const TensorSpec& spec : ListSpine(catalog.config)) {
    if (!spec.is_matrix) specs_by_layer[spec.id.layer].push_back(spec);
  }
  float* next = memory_.floats();
  for (const auto& [index, specs] : specs_by_layer) {
    LayerValues layer = ReadLayer(catalog, specs, reader, backend.ram());
    FoldMix(layer, Role::kAttentionMixNorm, Role::kAttentionMixProbe);
    FoldMix(layer, Role::kFeedForwardMixNorm, Role::kFeedForwardMixProbe);
    FoldMix(layer, Role::kOutputMixNorm, Role::kOutputMixProbe);
    PrepareKda(catalog.config.kda, layer);
    if (auto bias = layer.extract(Role::kRouterBias))
      router_biases_[index] = std::move(bias.mapped());
    for (const auto& [role, values] : layer) {
      backend.Write(values, Rows::Dense(next, 1, values.size()));
      places_[{index, role}] = next;
      next += PaddedValues(values.size());
    }
  }
}

size_t Parameters::Bytes(const ModelConfig& config) {
  size_t values = 0;
  for (const TensorSpec& spec : ListSpine(config)) {
    if (!spec.is_matrix && spec.id.role != Role::kRouterBias)
      values += PaddedValues(CountValues(spec.shape));
  }
  return values * sizeof(float);
}

KdaWeights Parameters::Kda(size_t layer) const {
  return {.conv = Get(layer, Role::kQueryConv),
          .decay_rate = Get(layer, Role::kDecayLogRate),
          .decay_bias = Get(layer, Role::kDecayBias),
          .norm = Get(layer, Role::kHeadNorm)};
}

}  // namespace deltafin
