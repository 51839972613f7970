// The files of a checkpoint.

#include <array>
#include <cstring>

#include "format/checkpoint/safetensors.h"
#include "format/checkpoint/shard_index.h"
#include "format/config/config.h"
#include "format/config/drafter_config.h"
#include "format/config/vision_config.h"
#include "format/schema.h"
#include "fuzz/targets.h"
#include "image/preprocess.h"
#include "io/files/raw_values.h"

namespace deltafin::fuzz {
namespace {

void CheckTensors(const std::vector<TensorEntry>& tensors, uint64_t file_bytes) {
  uint64_t end = kSafetensorsLengthBytes;
  for (const TensorEntry& tensor : tensors) {
    DELTAFIN_ASSERT(tensor.offset >= end && tensor.offset <= file_bytes);
    DELTAFIN_ASSERT(tensor.bytes <= file_bytes - tensor.offset);
    const size_t value_bytes = DtypeBytes(tensor.dtype);
    DELTAFIN_ASSERT(value_bytes == 0 || tensor.bytes == value_bytes * CountValues(tensor.shape));
    end = tensor.offset + tensor.bytes;
  }
}

void CheckConfig(const ModelConfig& config) {
  DELTAFIN_ASSERT(config.dense_layers <= config.layers());
  DELTAFIN_ASSERT(config.router.top_k <= config.router.experts);
  if (config.layers() > 100) return;  // More of the same would only be slow.
  for (const TensorSpec& tensor : ListSpine(config)) {
    size_t bytes = sizeof(float);
    for (const size_t length : tensor.shape)
      DELTAFIN_ASSERT(length > 0 && !__builtin_mul_overflow(bytes, length, &bytes));
    DELTAFIN_ASSERT(!tensor.is_matrix || tensor.shape[1] % kWidthStep == 0);
  }
}

void CheckGrids(const image::PreprocessConfig& config) {
  for (const ImageSize size : {ImageSize{1, 1}, {image::kMaxImageSide, 1}, {10'000, 11'000}}) {
    const image::PatchGrid grid = image::GridOf(size, config);
    DELTAFIN_ASSERT(grid.patches() > 0);
    DELTAFIN_ASSERT(grid.rows % config.merge_size == 0 && grid.columns % config.merge_size == 0);
  }
}

}  // namespace

// As a whole file, as a shard index, and as the header of a large file.
bool TrySafetensors(std::string_view input) {
  const std::filesystem::path path = WriteScratch("shard", input);
  bool accepted = Accepts([&] { CheckTensors(ReadSafetensorsHeader(path), input.size()); });
  accepted |= Accepts([&] { ReadShardIndex(path, [](std::string_view, std::string_view) {}); });
  accepted |= Accepts([&] {
    ShardIndex::Read("it", input.size(), [&](uint64_t offset, std::span<std::byte> into) {
      std::memcpy(into.data(), input.data() + offset, into.size());
    });
  });

  constexpr uint64_t kFileBytes = uint64_t{1} << 40;
  std::string header;
  io::Append<uint64_t>(header, std::array<uint64_t, 1>{input.size()});
  header += input;
  accepted |=
      Accepts([&] { CheckTensors(ParseSafetensorsHeader(header, kFileBytes, "it"), kFileBytes); });
  return accepted;
}

bool TryConfig(std::string_view input) {
  if (Accepts([&] { CheckConfig(ParseConfig(input, "it")); }))
    return Accepts([&] { ParseVisionConfig(input, "it"); });
  return Accepts([&] { ParseDrafterConfig(input, "it"); }) ||
         Accepts([&] { CheckGrids(image::ParsePreprocessConfig(input)); });
}

}  // namespace deltafin::fuzz
