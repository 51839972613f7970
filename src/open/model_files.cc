#include "open/model_files.h"

#include "base/fail.h"
#include "base/sizes.h"
#include "io/checksum/checksum.h"
#include "io/files/file.h"
#include "open/open_model.h"
#include "store/drives/drives.h"
#include "store/stored_files.h"

namespace deltafin {
namespace {

namespace fs = std::filesystem;

constexpr size_t kLargestTextBytes = 64 * kMiB;

}  // namespace

ModelFiles ModelFiles::OpenFolder(const fs::path& folder) {
  if (std::error_code ignored; !fs::is_regular_file(folder / "config.json", ignored)) {
    Fail(ErrorKind::kNotFound, "there is no {}", (folder / "config.json").string());
  }
  ModelFiles opened(folder.string(),
                    [folder](const std::string& file, uint64_t offset, std::span<std::byte> into) {
                      io::File::OpenToRead(folder / file).Read(offset, into);
                    });
  const auto add = [&](const std::string& file) {
    std::error_code ignored;
    const fs::directory_entry entry(folder / file, ignored);
    if (opened.sizes_.contains(file) || !entry.is_regular_file(ignored)) return;
    opened.sizes_[file] = entry.file_size();
    opened.fingerprint_ +=
        entry.file_size() +
        static_cast<uint64_t>(entry.last_write_time().time_since_epoch().count());
  };
  for (const fs::directory_entry& entry : fs::directory_iterator(folder)) {
    add(entry.path().filename().string());
  }
  opened.FindShards();
  for (const std::string& shard : opened.index_.shards) add(shard);  // It may be in a subfolder.
  return opened;
}

std::optional<ModelFiles> ModelFiles::FindBeside(const fs::path& model, std::string_view name) {
  if (IsStore(model)) return FindInStore(model, name);
  std::error_code ignored;
  return fs::exists(model / name, ignored) ? std::optional(OpenFolder(model / name)) : std::nullopt;
}

ModelFiles ModelFiles::OpenMain(const fs::path& model) {
  if (!IsStore(model)) return OpenFolder(model);
  std::optional<ModelFiles> files = FindInStore(model, "");
  if (!files) Fail(ErrorKind::kCorrupt, "{} lists no files", model.string());
  return std::move(*files);
}

// An empty name means the main model.
std::optional<ModelFiles> ModelFiles::FindInStore(const fs::path& model, std::string_view name) {
  store::Store store = {store::ResolveFolder(model)};
  store.manifest = store::ReadStoreManifest(store.folder);
  const std::optional<size_t> companion = store.manifest.FindModel(name);
  const size_t holder = companion.value_or(store.main_model());
  const std::string folder = companion || name.empty() ? "" : fmt::format("{}/", name);
  std::map<std::string, uint64_t> sizes;
  std::map<std::string, size_t> numbers;
  const std::vector<ModelFile>& files = store.manifest.models[holder].files;
  for (size_t number = 0; number < files.size(); ++number) {
    if (!files[number].name.starts_with(folder)) continue;
    sizes[files[number].name.substr(folder.size())] = files[number].bytes;
    numbers[files[number].name.substr(folder.size())] = number;
  }
  if (sizes.empty()) return std::nullopt;

  const uint64_t fingerprint =
      io::Checksum(store.manifest.id) + store.manifest.models[holder].identity;
  store::FindDrives(store.manifest);
  const std::string label =
      name.empty() ? model.string() : fmt::format("{} in {}", name, model.string());
  const ReadFile read = [numbers,
                         stored = std::make_shared<store::StoredFiles>(std::move(store), holder)](
                            const std::string& file, uint64_t offset, std::span<std::byte> into) {
    stored->Read(numbers.at(file), offset, into);
  };
  ModelFiles opened(label, read);
  opened.fingerprint_ = fingerprint;
  opened.sizes_ = std::move(sizes);
  opened.FindShards();
  return opened;
}

void ModelFiles::FindShards() {
  if (const auto index = sizes_.find(kShardIndexName); index != sizes_.end()) {
    index_ = ShardIndex::Read(fmt::format("{} of {}", kShardIndexName, name_), index->second,
                              std::bind_front(read_, kShardIndexName));
    return;
  }
  std::set<std::string> files;
  for (const auto& [file, bytes] : sizes_) files.insert(file);
  index_.shards = InferShards(files);
  if (index_.shards.empty()) Fail(ErrorKind::kNotFound, "{} has no model.safetensors", name_);
}

const std::pair<std::string, TensorEntry>& ModelFiles::Find(const std::string& tensor) const {
  if (index_.shard_of.empty()) {
    // Search backwards: K3's vision encoder is in its last two shards.
    for (auto shard = index_.shards.rbegin();
         shard != index_.shards.rend() && !tensors_.contains(tensor); ++shard) {
      ReadHeader(*shard);
    }
  } else if (const auto listed = index_.shard_of.find(tensor); listed != index_.shard_of.end()) {
    ReadHeader(listed->second);
  } else {
    Fail(ErrorKind::kCorrupt, "{} lacks the tensor {}: its {} does not list it", name_, tensor,
         kShardIndexName);
  }
  const auto found = tensors_.find(tensor);
  if (found == tensors_.end()) Fail(ErrorKind::kCorrupt, "{} lacks the tensor {}", name_, tensor);
  return found->second;
}

void ModelFiles::ReadHeader(const std::string& shard) const {
  if (read_shards_.contains(shard)) return;
  const auto size = sizes_.find(shard);
  if (size == sizes_.end()) Fail(ErrorKind::kNotFound, "{} has no {}", name_, shard);
  const uint64_t bytes = size->second;
  const std::string label = fmt::format("{} of {}", shard, name_);
  const std::string header =
      FetchSafetensorsHeader([&](size_t count) { return ReadStart(shard, count); }, bytes, label);
  for (const TensorEntry& entry : ParseSafetensorsHeader(header, bytes, label)) {
    const auto listed = index_.shard_of.find(entry.name);
    if (index_.shard_of.empty() || (listed != index_.shard_of.end() && listed->second == shard)) {
      tensors_[entry.name] = {shard, entry};
    }
  }
  read_shards_.insert(shard);
}

std::string ModelFiles::ReadStart(const std::string& file, size_t bytes) const {
  std::string text(bytes, '\0');
  read_(file, 0, std::as_writable_bytes(std::span(text)));
  return text;
}

std::string ModelFiles::ReadText(const std::string& file) const {
  const auto size = sizes_.find(file);
  if (size == sizes_.end()) Fail(ErrorKind::kNotFound, "{} has no {}", name_, file);
  if (size->second > kLargestTextBytes)
    Fail(ErrorKind::kCorrupt, "{} of {} is far too large", file, name_);
  return ReadStart(file, size->second);
}

void ModelFiles::RequireTensor(const std::string& tensor, const Shape& shape) const {
  const TensorEntry& entry = Find(tensor).second;
  if (entry.dtype == "BF16" && entry.shape == shape) return;
  Fail(ErrorKind::kUnsupported, "{} has {} as {} {}, and its config calls for BF16 {}", name_,
       tensor, entry.dtype, FormatShape(entry.shape), FormatShape(shape));
}

void ModelFiles::ReadTensor(const std::string& tensor, size_t first_byte,
                            std::span<std::byte> into) const {
  const auto& [file, entry] = Find(tensor);
  DELTAFIN_ASSERT(first_byte + into.size() <= entry.bytes);
  read_(file, entry.offset + first_byte, into);
}

}  // namespace deltafin
