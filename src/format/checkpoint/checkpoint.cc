#include "format/checkpoint/checkpoint.h"

#include <algorithm>
#include <set>
#include <unordered_map>
#include <utility>

#include "base/fail.h"
#include "format/checkpoint/shard_index.h"
#include "io/checksum/checksum.h"
#include "io/files/file.h"

namespace deltafin {
namespace {

namespace fs = std::filesystem;

constexpr const char* kSingleShardName = "model.safetensors";

std::vector<fs::path> ListShards(const fs::path& folder) {
  if (!fs::exists(folder / kShardIndexName)) {
    if (fs::exists(folder / kSingleShardName)) return {folder / kSingleShardName};
    Fail(ErrorKind::kNotFound, "{} has neither {} nor {}; finish downloading the model",
         folder.string(), kShardIndexName, kSingleShardName);
  }
  std::set<std::string, std::less<>> names;
  ReadShardIndex(folder / kShardIndexName,
                 [&](std::string_view /*tensor*/, std::string_view shard) {
                   if (!names.contains(shard)) names.emplace(shard);
                 });
  std::vector<fs::path> shards;
  for (const fs::path name : names) {
    if (name.is_absolute() || std::ranges::count(name, "..") > 0) {
      Fail(ErrorKind::kCorrupt, "{} lists the shard {}, outside its folder; download it again",
           (folder / kShardIndexName).string(), name.string());
    }
    shards.push_back(folder / name);
  }
  return shards;
}

// Reports all bad shards in one message, because an unfinished download leaves many.
[[noreturn]] void FailOnBadShards(const std::vector<Error>& faults, size_t shards) {
  constexpr size_t kShown = 8;
  std::string message = faults[0].what();
  if (faults.size() > 1) {
    message = fmt::format("{} of the {} shards are missing or damaged:", faults.size(), shards);
    for (size_t i = 0; i < std::min(faults.size(), kShown); ++i) {
      message += fmt::format("\n  {}", faults[i].what());
    }
    if (faults.size() > kShown) message += fmt::format("\n  and {} more", faults.size() - kShown);
  }
  message += faults.size() > 1 ? "\nDownload them" : "; download it";
  message += " again, for example with `hf download REPOSITORY --local-dir FOLDER`";
  if (faults[0].kind() == ErrorKind::kNotFound) {
    message +=
        ".\nAfter `setup --move` there is no need, for the weights are in the store: run that, "
        "finish the setup, or get the shards back with `deltafin export`";
  }
  Fail(faults[0].kind(), "{}", message);
}

// Adds the tensors of shard headers to a checkpoint, checking each against the config.
class CheckpointBuilder {
 public:
  explicit CheckpointBuilder(Checkpoint& checkpoint)
      : checkpoint_(checkpoint), config_(checkpoint.config), specs_(ListSpine(config_)) {
    for (const TensorSpec& spec : specs_) specs_by_name_.emplace(spec.name, &spec);
    checkpoint_.expert_extents.resize(Checkpoint::ExtentIndex(config_.expert_count(), 0, false));
  }

  void Add(size_t file, const TensorEntry& entry) {
    std::string_view name = entry.name;
    if (name.starts_with("vision_tower.") || name.starts_with("mm_projector.")) return;
    if (name.starts_with(config_.tensor_prefix)) {
      name.remove_prefix(config_.tensor_prefix.size());
      const std::optional<ExpertTensor> expert = ExpertTensor::Parse(name);
      if (expert && IsInConfig(*expert)) return AddExpert(file, entry, *expert);
      const auto spec = specs_by_name_.find(name);
      if (spec != specs_by_name_.end()) return AddSpine(file, entry, *spec->second);
    }
    // Ignoring an unknown tensor would give fluent text from another model.
    Fail(ErrorKind::kUnsupported,
         "{} holds {}, which is no part of the model that config.json describes; use a checkpoint "
         "of Kimi K3, K3.1 Pro or Kimi-Linear as released, with its own config.json",
         FileName(file), entry.name);
  }

  // The first tensor that no shard had.
  std::optional<std::string> FindMissing() const {
    for (const TensorSpec& spec : specs_) {
      if (!checkpoint_.spine.contains(spec.id)) return config_.tensor_prefix + spec.name;
    }
    ExpertTensor tensor = {.encoding = checkpoint_.expert_encoding};
    for (size_t index = 0; index < checkpoint_.expert_extents.size(); ++index) {
      tensor.is_scales = index % 2 == 1;
      if (checkpoint_.expert_extents[index].bytes > 0) continue;
      if (tensor.is_scales && tensor.encoding == Encoding::kBf16) continue;
      const size_t number = index / 2 / kExpertMatrices;
      tensor.matrix = index / 2 % kExpertMatrices;
      tensor.layer = config_.dense_layers + number / config_.router.experts;
      tensor.expert = number % config_.router.experts;
      return config_.tensor_prefix + tensor.Name();
    }
    return std::nullopt;
  }

 private:
  bool IsInConfig(const ExpertTensor& tensor) const {
    return tensor.layer >= config_.dense_layers && tensor.layer < config_.layers() &&
           tensor.expert < config_.router.experts;
  }

  void AddSpine(size_t file, const TensorEntry& entry, const TensorSpec& spec) {
    const bool is_f32 = !spec.is_matrix && entry.dtype == "F32";
    if (!is_f32 && entry.dtype != "BF16") {
      FailOnDtype(file, entry, spec.is_matrix ? "BF16" : "BF16 or F32");
    }
    // K3 pads A_log with zeros, and Kimi-Linear gives it four axes.
    const bool fits = spec.id.role == Role::kDecayLogRate
                          ? std::ranges::count(entry.shape, CountValues(entry.shape)) > 0 &&
                                CountValues(entry.shape) >= spec.shape[0]
                          : entry.shape == spec.shape;
    if (!fits) FailOnShape(file, entry, spec.shape);
    const io::Extent extent = {file, entry.offset,
                               CountValues(spec.shape) * DtypeBytes(entry.dtype)};
    const auto [stored, is_new] = checkpoint_.spine.emplace(spec.id, StoredTensor{extent, is_f32});
    if (!is_new) FailOnRepeat(file, entry, stored->second.extent);
  }

  void AddExpert(size_t file, const TensorEntry& entry, const ExpertTensor& tensor) {
    if (!std::exchange(saw_expert_, true)) checkpoint_.expert_encoding = tensor.encoding;
    if (tensor.encoding != checkpoint_.expert_encoding) {
      Fail(ErrorKind::kUnsupported,
           "{}: {} mixes BF16 and MXFP4 experts in one model; use a checkpoint as released",
           FileName(file), entry.name);
    }
    if (entry.dtype != tensor.dtype()) FailOnDtype(file, entry, tensor.dtype());
    if (entry.shape != tensor.ShapeIn(config_)) FailOnShape(file, entry, tensor.ShapeIn(config_));
    io::Extent& extent = checkpoint_.expert_extents[Checkpoint::ExtentIndex(
        config_.ExpertNumber(tensor.layer, tensor.expert), tensor.matrix, tensor.is_scales)];
    if (extent.bytes > 0) FailOnRepeat(file, entry, extent);
    extent = {file, entry.offset, entry.bytes};
  }

  std::string FileName(size_t file) const { return checkpoint_.table.files[file].path.string(); }

  [[noreturn]] void FailOnDtype(size_t file, const TensorEntry& entry,
                                std::string_view wanted) const {
    Fail(ErrorKind::kUnsupported,
         "{}: {} has dtype {}, not {}; use the checkpoint as released, not a converted one",
         FileName(file), entry.name, entry.dtype, wanted);
  }

  [[noreturn]] void FailOnShape(size_t file, const TensorEntry& entry, const Shape& wanted) const {
    Fail(ErrorKind::kCorrupt,
         "{}: {} has shape {}, but config.json calls for {}; download both from one revision",
         FileName(file), entry.name, FormatShape(entry.shape), FormatShape(wanted));
  }

  [[noreturn]] void FailOnRepeat(size_t file, const TensorEntry& entry,
                                 const io::Extent& first) const {
    Fail(ErrorKind::kCorrupt, "{} is in both {} and {}; download them again", entry.name,
         FileName(first.file), FileName(file));
  }

  Checkpoint& checkpoint_;
  const ModelConfig& config_;
  std::vector<TensorSpec> specs_;
  std::unordered_map<std::string_view, const TensorSpec*> specs_by_name_;
  bool saw_expert_ = false;
};

[[noreturn]] void FailOnMissingTensor(const fs::path& folder, const std::string& name) {
  std::string listed_shard;
  if (fs::exists(folder / kShardIndexName)) {
    ReadShardIndex(folder / kShardIndexName, [&](std::string_view tensor, std::string_view shard) {
      if (tensor == name) listed_shard = shard;
    });
  }
  if (!listed_shard.empty()) {
    Fail(ErrorKind::kCorrupt, "{} lacks {}; download it again", (folder / listed_shard).string(),
         name);
  }
  Fail(ErrorKind::kCorrupt,
       "no shard in {} holds {}, which config.json calls for; download both from one revision",
       folder.string(), name);
}

uint64_t Identify(std::string config_json, std::span<const uint64_t> shard_bytes) {
  for (const uint64_t bytes : shard_bytes) config_json += fmt::format(" {}", bytes);
  return io::Checksum(config_json);
}

}  // namespace

void RequireCheckpointFolder(const fs::path& folder) {
  std::error_code error;
  if (!fs::is_directory(folder, error)) {
    Fail(ErrorKind::kNotFound,
         "cannot use {} as a model: {}; give --model a checkpoint's folder or a store",
         folder.string(), error ? error.message() : "it is not a folder");
  }
  if (fs::exists(folder / "config.json")) return;
  Fail(ErrorKind::kNotFound, "{} has no config.json; give --model {}", folder.string(),
       fs::is_directory(folder / "snapshots") ? "one of the folders in its snapshots/"
                                              : "the folder that holds that file and the shards");
}

Checkpoint ReadCheckpoint(const fs::path& folder) {
  RequireCheckpointFolder(folder);
  Checkpoint checkpoint = {.config = LoadConfig(folder)};
  const std::vector<fs::path> shards = ListShards(folder);
  checkpoint.table = io::GroupByDrive(shards);

  CheckpointBuilder builder(checkpoint);
  std::vector<Error> faults;
  for (size_t file = 0; file < shards.size(); ++file) {
    std::vector<TensorEntry> entries;
    try {
      entries = ReadSafetensorsHeader(shards[file]);
    } catch (const Error& fault) {
      if (fault.kind() == ErrorKind::kIo) throw;  // Downloading would not help.
      faults.push_back(fault.kind() == ErrorKind::kNotFound
                           ? Error(fault.kind(), shards[file].string() + " is missing")
                           : fault);
    }
    for (const TensorEntry& entry : entries) builder.Add(file, entry);
  }
  if (!faults.empty()) FailOnBadShards(faults, shards.size());
  if (const auto missing = builder.FindMissing()) FailOnMissingTensor(folder, *missing);
  std::vector<uint64_t> sizes(shards.size());
  std::ranges::transform(shards, sizes.begin(),
                         [](const fs::path& shard) { return fs::file_size(shard); });
  checkpoint.identity = Identify(io::ReadWholeFile(folder / "config.json", SIZE_MAX), sizes);
  return checkpoint;
}

Checkpoint AssembleCheckpoint(const std::string& name, const std::string& config_json,
                              std::span<const ShardHeader> shards) {
  Checkpoint checkpoint = {.config = ParseConfig(config_json, name + "/config.json")};
  CheckpointBuilder builder(checkpoint);
  std::vector<uint64_t> sizes;
  for (const ShardHeader& shard : shards) {
    const std::string path = name + '/' + shard.name;
    checkpoint.table.files.push_back({path});
    uint64_t described_bytes = shard.header.size();
    for (const TensorEntry& entry : ParseSafetensorsHeader(shard.header, shard.file_bytes, path)) {
      builder.Add(sizes.size(), entry);
      described_bytes += entry.bytes;
    }
    // The format allows no gaps. A header with a wrong length would shift every tensor.
    if (described_bytes != shard.file_bytes) {
      Fail(ErrorKind::kCorrupt,
           "{} has {} bytes, and its header describes {}; try another revision", path,
           shard.file_bytes, described_bytes);
    }
    sizes.push_back(shard.file_bytes);
  }
  if (const auto missing = builder.FindMissing()) {
    Fail(ErrorKind::kCorrupt,
         "no shard of {} holds {}, which its config.json calls for; try another revision", name,
         *missing);
  }
  checkpoint.identity = Identify(config_json, sizes);
  return checkpoint;
}

}  // namespace deltafin
