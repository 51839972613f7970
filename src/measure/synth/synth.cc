#include "measure/synth/synth.h"

#include <algorithm>
#include <cstring>
#include <mutex>
#include <optional>

#include "base/fail.h"
#include "base/sizes.h"
#include "base/threads/worker_pool.h"
#include "io/disk/read_plan.h"
#include "io/files/file.h"
#include "io/files/mounts.h"
#include "measure/synth/synth_values.h"
#include "tensor/bf16.h"
#include "tensor/coding/coded_expert.h"

namespace deltafin::measure {
namespace {

namespace fs = std::filesystem;

constexpr size_t kChunkBytes = 2 * kMiB;

struct Tensor {
  TensorEntry entry;
  std::optional<Role> parameter;  // Set for a small tensor.
  double escapes_per_1024 = 0;    // Set for a matrix of the spine.
  // Set for an expert's codes and for their scales, which both draw the same scales from it.
  std::optional<uint64_t> scales_stream;
};

struct Shard {
  std::string name;
  std::string header;
  std::vector<Tensor> tensors;

  uint64_t bytes() const { return tensors.back().entry.offset + tensors.back().entry.bytes; }
};

Tensor SpineTensor(const ModelConfig& config, const TensorSpec& spec) {
  constexpr std::array kF32Roles = {Role::kQueryConv,    Role::kKeyConv,   Role::kValueConv,
                                    Role::kDecayLogRate, Role::kDecayBias, Role::kHeadNorm,
                                    Role::kRouterBias};
  const bool is_f32 = std::ranges::count(kF32Roles, spec.id.role) > 0;
  Tensor tensor = {{config.tensor_prefix + spec.name, is_f32 ? "F32" : "BF16", spec.shape}};
  if (!spec.is_matrix) tensor.parameter = spec.id.role;
  tensor.escapes_per_1024 = RealEscapesPer1024(config, spec.id);
  if (spec.id.role == Role::kDecayLogRate) tensor.entry.shape = {RoundUp(spec.shape[0], 128)};
  return tensor;
}

void AddExperts(const ModelConfig& config, size_t layer, std::vector<Tensor>& tensors) {
  for (size_t expert = 0; expert < config.router.experts; ++expert) {
    for (size_t matrix = 0; matrix < kExpertMatrices; ++matrix) {
      for (const bool is_scales : {false, true}) {
        const ExpertTensor tensor = {layer, expert, matrix, Encoding::kMxfp4, is_scales};
        tensors.push_back(
            {.entry = {config.tensor_prefix + tensor.Name(), "U8", tensor.ShapeIn(config)},
             .scales_stream = ~(config.ExpertNumber(layer, expert) * kExpertMatrices + matrix)});
      }
    }
  }
}

// The widest dtype comes first, and within one the names are in order.
void LayOut(Shard& shard) {
  std::ranges::sort(shard.tensors, [](const Tensor& a, const Tensor& b) {
    if (a.entry.dtype == b.entry.dtype) return a.entry.name < b.entry.name;
    return DtypeBytes(a.entry.dtype) > DtypeBytes(b.entry.dtype);
  });
  std::vector<TensorEntry> entries;
  entries.reserve(shard.tensors.size());
  for (Tensor& tensor : shard.tensors) entries.push_back(std::move(tensor.entry));
  shard.header = LayOutSafetensors(entries);
  for (size_t i = 0; i < entries.size(); ++i) shard.tensors[i].entry = std::move(entries[i]);
}

// A shard for each layer, and one for the rest.
std::vector<Shard> PlanShards(const ModelConfig& config) {
  std::vector<Shard> shards(config.layers() + 1);
  for (const TensorSpec& spec : ListSpine(config)) {
    shards[spec.id.layer].tensors.push_back(SpineTensor(config, spec));
  }
  for (size_t layer = config.dense_layers; layer < config.layers(); ++layer) {
    AddExperts(config, layer, shards[layer].tensors);
  }
  for (size_t index = 0; index < shards.size(); ++index) {
    shards[index].name = fmt::format("model-{:05}-of-{:06}.safetensors", index + 1, shards.size());
    LayOut(shards[index]);
  }
  return shards;
}

std::string IndexOf(const std::vector<Shard>& shards) {
  std::string map;
  uint64_t total = 0;
  for (const Shard& shard : shards) {
    total += shard.bytes() - shard.header.size();
    for (const Tensor& tensor : shard.tensors) {
      map += fmt::format("{}\n    \"{}\": \"{}\"", map.empty() ? "" : ",", tensor.entry.name,
                         shard.name);
    }
  }
  return fmt::format(
      "{{\n  \"metadata\": {{\"total_size\": {}}},\n  \"weight_map\": {{{}\n  }}\n}}\n", total,
      map);
}

// `out` is the whole tensor.
void FillExpertTensor(const TensorEntry& entry, RandomStream for_scales, RandomStream& random,
                      std::span<std::byte> out) {
  if (entry.name.ends_with("_scale")) return FillMxfp4Scales(for_scales, out);
  std::vector<std::byte> scales(out.size() / kGroupValueBytes);
  FillMxfp4Scales(for_scales, scales);
  FillMxfp4Codes(random, scales, out);
}

void Fill(const ModelConfig& config, const Tensor& tensor, uint64_t seed, RandomStream& random,
          std::span<std::byte> out) {
  const TensorEntry& entry = tensor.entry;
  if (tensor.scales_stream)
    return FillExpertTensor(entry, RandomStream(seed, *tensor.scales_stream), random, out);
  if (!tensor.parameter) return FillBf16Rows(random, entry.shape[1], tensor.escapes_per_1024, out);
  const size_t size = DtypeBytes(entry.dtype);
  for (size_t i = 0; i < out.size() / size; ++i) {
    const bool is_padding = tensor.parameter == Role::kDecayLogRate && i >= config.kda.heads;
    const float value = is_padding ? 0 : DrawParameter(random, *tensor.parameter);
    const uint16_t rounded = FloatToBf16(value);
    std::memcpy(&out[i * size], size == sizeof value ? static_cast<const void*>(&value) : &rounded,
                size);
  }
}

// Chunks are whole rows, so that each row has one spread. An expert's tensor is one chunk.
std::vector<std::pair<const Tensor*, io::Extent>> CutIntoChunks(const Shard& shard) {
  std::vector<std::pair<const Tensor*, io::Extent>> chunks;
  for (const Tensor& tensor : shard.tensors) {
    const TensorEntry& entry = tensor.entry;
    const size_t step =
        tensor.scales_stream ? entry.bytes : RoundUp(kChunkBytes, entry.bytes / entry.shape[0]);
    for (size_t at = 0; at < entry.bytes; at += step) {
      chunks.emplace_back(&tensor,
                          io::Extent{0, entry.offset + at, std::min(step, entry.bytes - at)});
    }
  }
  return chunks;
}

void WriteShards(const fs::path& folder, const ModelConfig& config,
                 const std::vector<Shard>& shards, uint64_t total_bytes,
                 const SynthOptions& options) {
  WorkerPool workers({options.threads, options.cancellation, /*bytes_per_worker=*/4 * kChunkBytes});
  std::mutex mutex;
  uint64_t bytes_done = 0;
  for (size_t index = 0; index < shards.size(); ++index) {
    const io::File file = io::File::Create(folder / shards[index].name);
    file.Write(0, std::as_bytes(std::span(shards[index].header)));
    const auto chunks = CutIntoChunks(shards[index]);
    workers.ForEach(chunks.size(), [&](size_t task) {
      const auto& [tensor, extent] = chunks[task];
      RandomStream random(options.seed, uint64_t{index} << 32 | task);
      std::vector<std::byte> bytes(extent.bytes);
      Fill(config, *tensor, options.seed, random, bytes);
      file.Write(extent.offset, bytes);
      const std::scoped_lock lock(mutex);
      if (options.on_progress) options.on_progress(bytes_done += extent.bytes, total_bytes);
    });
  }
}

void PrepareFolder(const fs::path& folder, uint64_t bytes) {
  std::error_code error;
  fs::create_directories(folder, error);
  if (error)
    Fail(ErrorKind::kIo, "cannot create the folder {}: {}", folder.string(), error.message());
  if (!fs::is_empty(folder)) {
    Fail(ErrorKind::kIo, "{} is not empty; name a new folder, so that nothing is overwritten",
         folder.string());
  }
  const uint64_t free_bytes = io::QuerySpace(folder).available;
  if (bytes > free_bytes) {
    Fail(ErrorKind::kIo,
         "the checkpoint takes {}, and {} has {} free; lower --layers, --experts or --vocab",
         FormatBytes(bytes), folder.string(), FormatBytes(free_bytes));
  }
}

}  // namespace

uint64_t WriteSyntheticCheckpoint(const fs::path& folder, const std::string& config_json,
                                  const SynthOptions& options) {
  const ModelConfig config = ParseConfig(config_json, "the synthetic config");
  const std::vector<Shard> shards = PlanShards(config);
  uint64_t bytes = 0;
  for (const Shard& shard : shards) bytes += shard.bytes();
  PrepareFolder(folder, bytes);
  const fs::path index_path = folder / "model.safetensors.index.json";
  try {
    WriteShards(folder, config, shards, bytes, options);
    io::WriteWholeFile(index_path, IndexOf(shards));
    io::WriteWholeFile(folder / "config.json", config_json);  // Last: without it nothing will open.
  } catch (...) {
    std::error_code ignored;
    for (const Shard& shard : shards) fs::remove(folder / shard.name, ignored);
    fs::remove(index_path, ignored);
    fs::remove(folder / "config.json", ignored);
    throw;
  }
  return bytes;
}

}  // namespace deltafin::measure
