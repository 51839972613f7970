#include "install/setup/hub_inventory.h"

#include <algorithm>
#include <cstring>
#include <set>
#include <utility>

#include "base/fail.h"
#include "base/sizes.h"
#include "format/checkpoint/safetensors.h"
#include "format/checkpoint/shard_index.h"
#include "hub/remote_model.h"
#include "io/checksum/checksum.h"

namespace deltafin::install {
namespace {

namespace fs = std::filesystem;

constexpr uint64_t kLargestShardIndexBytes = kGiB;

std::set<std::string> FindShards(const std::shared_ptr<hub::HubClient>& client,
                                 const store::StoredModel& model,
                                 const hub::RequestContext& context) {
  std::set<std::string> names;
  for (const ModelFile& file : model.files) names.insert(file.name);
  const auto listed = std::ranges::find(model.files, kShardIndexName, &ModelFile::name);
  if (listed == model.files.end()) return InferShards(names);

  const hub::RemoteModel remote(client, model);
  const size_t file = listed - model.files.begin();
  if (listed->bytes > kLargestShardIndexBytes) {
    Fail(ErrorKind::kCorrupt, "{} is far too large; try another revision", remote.NameOf(file));
  }
  const std::string text = remote.ReadWhole(file, context);
  const auto read = [&](uint64_t offset, std::span<std::byte> into) {
    std::memcpy(into.data(), text.data() + offset, into.size());
  };
  std::set<std::string> shards = ShardIndex::Read(remote.NameOf(file), text.size(), read).shards;
  for (const std::string& shard : shards) {
    if (names.contains(shard)) continue;
    Fail(ErrorKind::kCorrupt, "{} lists {:?}, which the repository lacks; try another revision",
         remote.NameOf(file), shard);
  }
  return shards;
}

// Repositories often have the same weights again, for other programs.
bool IsForCompanion(const ModelFile& file) {
  const fs::path name = file.name;
  const std::set<fs::path> kinds = {"", ".json", ".md", ".model", ".txt"};
  return file.is_shard || (!name.has_parent_path() && kinds.contains(name.extension()));
}

// The shards come first, as in a checkpoint's inventory.
store::StoredModel ListModel(const std::shared_ptr<hub::HubClient>& client,
                             const hub::RepositoryChoice& choice, std::string_view name,
                             const Cancellation* cancellation) {
  const store::HubOrigin origin = hub::ResolveRevision(*client, choice, {cancellation});
  store::StoredModel model = {.name = std::string(name),
                              .files = hub::ListRepository(*client, origin, {cancellation}),
                              .hub = origin};
  const std::set<std::string> shards = FindShards(client, model, {cancellation});
  for (ModelFile& file : model.files) file.is_shard = shards.contains(file.name);
  std::ranges::sort(model.files, {},
                    [](const ModelFile& file) { return std::pair(!file.is_shard, file.name); });
  if (shards.empty()) {
    Fail(ErrorKind::kUnsupported,
         "{} has no model.safetensors, nor shards of it; name another repository", choice.name);
  }
  return model;
}

void FetchCopies(const hub::RemoteModel& remote, WorkerPool& workers, Inventory& inventory) {
  std::vector<ModelFile>& files = inventory.model.files;
  inventory.copies.resize(files.size());
  workers.ForEach(files.size(), [&](size_t file) {
    if (!NeedsPlainCopy(files[file])) return;
    inventory.copies[file] = remote.ReadWhole(file, {&workers.stop()});
    files[file].copy_checksum = io::Checksum(inventory.copies[file]);
  });
}

// A shard's digest can be checked only at its end, and by then every item was cut by its header. So
// each header is fetched until two reads agree.
std::vector<ShardHeader> FetchHeaders(const hub::RemoteModel& remote, WorkerPool& workers,
                                      const std::vector<ModelFile>& files) {
  std::vector<ShardHeader> shards(std::ranges::count(files, true, &ModelFile::is_shard));
  Progress progress("Reading the shards' headers");
  std::mutex mutex;
  size_t done = 0;
  workers.ForEach(shards.size(), [&](size_t file) {
    const uint64_t size = files[file].bytes;
    const auto fetch = [&](size_t bytes) {
      const Bytes start = remote.ReadUntilRepeated({{file, 0, bytes}}, {}, {&workers.stop()});
      return std::string(reinterpret_cast<const char*>(start.data()), start.size());
    };
    shards[file] = {files[file].name, size,
                    FetchSafetensorsHeader(fetch, size, remote.NameOf(file))};
    const std::scoped_lock lock(mutex);
    ++done;
    progress.Update(static_cast<double>(done) / shards.size(),
                    fmt::format("{} of {}", done, shards.size()));
  });
  return shards;
}

Checkpoint FetchCheckpoint(const hub::RemoteModel& remote, WorkerPool& workers,
                           const std::string& name, Inventory& inventory) {
  const std::vector<ModelFile>& files = inventory.model.files;
  const auto assemble = [&] {
    std::vector<ShardHeader> shards = FetchHeaders(remote, workers, files);
    Checkpoint checkpoint = AssembleCheckpoint(name, inventory.ConfigJson(), shards);
    for (ShardHeader& shard : shards) inventory.headers.push_back(std::move(shard.header));
    return checkpoint;
  };
  try {
    return assemble();
  } catch (const Error& error) {
    // The damage may be in a copy on this machine. Its digest will say which.
    const bool is_about_contents =
        error.kind() == ErrorKind::kCorrupt || error.kind() == ErrorKind::kUnsupported;
    bool had_copies = false;
    for (size_t file = 0; file < files.size(); ++file) had_copies |= remote.copies().Ignore(file);
    if (!is_about_contents || !had_copies) throw;
  }
  return assemble();
}

// The main model's embedding, as it would lie in that tensor. Nothing if the sizes differ.
std::vector<store::Item> BorrowEmbedding(const store::Store& store, size_t file,
                                         const TensorEntry& tensor) {
  std::vector<store::Item> parts;
  uint64_t bytes = 0;
  for (const store::ItemAddress& address : FindEmbedding(store)) {
    const store::Item part = store.groups[address.group].index.At(address.item);
    parts.push_back({.tensor = part.tensor,
                     .first = part.first,
                     .source = {{file, tensor.offset + part.first, part.original_bytes()}}});
    bytes += part.original_bytes();
  }
  return bytes == tensor.bytes ? parts : std::vector<store::Item>();
}

}  // namespace

Inventory TakeHubInventory(const std::shared_ptr<hub::HubClient>& client,
                           const hub::RepositoryChoice& choice, const WorkerOptions& worker_options,
                           const std::function<void(const std::string& json)>& vet_config) {
  Inventory inventory = {ListModel(client, choice, store::kMainModel, worker_options.cancellation)};
  const hub::RemoteModel remote(client, inventory.model);
  WorkerPool workers(worker_options);
  FetchCopies(remote, workers, inventory);
  // A bad config fails here, before the headers, which take long to fetch.
  ParseConfig(inventory.ConfigJson(), choice.name + "/config.json");
  if (vet_config) vet_config(inventory.ConfigJson());
  CutIntoItems(FetchCheckpoint(remote, workers, choice.name, inventory), inventory);
  return inventory;
}

Inventory TakeCompanionInventory(const std::shared_ptr<hub::HubClient>& client,
                                 const hub::RepositoryChoice& choice, std::string_view name,
                                 const store::Store& store, const WorkerOptions& worker_options) {
  Inventory inventory = {ListModel(client, choice, name, worker_options.cancellation)};
  store::StoredModel& model = inventory.model;
  std::erase_if(model.files, [](const ModelFile& file) { return !IsForCompanion(file); });
  const hub::RemoteModel remote(client, model);
  WorkerPool workers(worker_options);
  FetchCopies(remote, workers, inventory);

  std::vector<store::Item> borrowed;
  const std::vector<ShardHeader> shards = FetchHeaders(remote, workers, model.files);
  for (size_t file = 0; file < shards.size(); ++file) {
    for (const TensorEntry& tensor : ParseSafetensorsHeader(
             shards[file].header, shards[file].file_bytes, remote.NameOf(file))) {
      if (tensor.name == store::kEmbeddingName) borrowed = BorrowEmbedding(store, file, tensor);
    }
  }
  model.identity = io::Checksum(model.files[0].digest);
  model.expert_encoding = Encoding::kBf16;
  CutIntoPlainItems(std::move(borrowed), inventory);
  return inventory;
}

}  // namespace deltafin::install
