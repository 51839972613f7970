#include "install/import/import_inventory.h"

#include <algorithm>
#include <atomic>
#include <cstring>

#include "base/fail.h"
#include "format/checkpoint/shard_index.h"
#include "install/doctor/repair.h"
#include "install/import/folders.h"
#include "install/import/import_check.h"
#include "install/import/loose_files.h"
#include "install/records.h"
#include "install/setup/group_writer.h"
#include "install/setup/hub_inventory.h"
#include "io/checksum/checksum.h"
#include "store/locks.h"
#include "text/tokenizer/tokenizer.h"

namespace deltafin::install {
namespace {

namespace fs = std::filesystem;

constexpr size_t kExpertsToIdentifyBy = 16;

bool IsHubOutOfReach(const Error& error, bool is_named) {
  return error.kind() == ErrorKind::kNetwork || (error.kind() == ErrorKind::kNotFound && !is_named);
}

bool HaveSameTensors(const ModelConfig& first, const ModelConfig& second) {
  const auto is_same = [](const TensorSpec& a, const TensorSpec& b) {
    return a.name == b.name && a.shape == b.shape;
  };
  return first.family == second.family && first.expert_hidden == second.expert_hidden &&
         std::ranges::equal(ListSpine(first), ListSpine(second), is_same);
}

// `config_path` is empty if the import has no config.
Inventory TakeMatchingInventory(const std::shared_ptr<hub::HubClient>& client,
                                const hub::RepositoryChoice& choice, const fs::path& config_path,
                                const WorkerOptions& connections) {
  return TakeHubInventory(client, choice, connections, [&](const std::string& hubs) {
    if (config_path.empty()) return;
    const std::string own = io::ReadWholeFile(config_path, kMaxConfigBytes);
    if (own == hubs) return;
    if (!HaveSameTensors(ParseConfig(own, config_path.string()), ParseConfig(hubs, choice.name))) {
      Fail(ErrorKind::kUsage,
           "{} describes another model than {}; name its repository, as in `deltafin setup "
           "OWNER/NAME`, or set HF_HUB_OFFLINE=1 to leave it unchecked. If only the experts are of "
           "{}, give --from only their folders",
           config_path.string(), choice.name, choice.name);
    }
    Notice(fmt::format("{} differs from the hub's, which the store takes", config_path.string()));
  });
}

// How many of some evenly spread experts are the repository's.
size_t CountAgreeingExperts(const std::shared_ptr<hub::HubClient>& client,
                            const Inventory& inventory, const WorkerOptions& connections) {
  const LooseFiles files(inventory.model, ParseConfig(inventory.ConfigJson(), "config.json"));
  if (files.npz()) FailOnNpz(*files.npz());
  std::vector<const store::Item*> experts;
  for (const std::vector<store::Item>& group : inventory.groups) {
    for (const store::Item& item : group) {
      if (!files.CopiesOf(item).empty()) experts.push_back(&item);
    }
  }
  const hub::RemoteModel remote(client, inventory.model);
  const size_t count = std::min(experts.size(), kExpertsToIdentifyBy);
  std::atomic<size_t> agreeing = 0;
  WorkerPool workers(connections);
  workers.ForEach(count, [&](size_t number) {
    const store::Item& item = *experts[number * experts.size() / count];
    const std::vector<Bytes> copies = {TryToRead(files, item, 0)};
    agreeing += SpotCheck(remote, item, copies, {&workers.stop()}).size();
  });
  return agreeing;
}

Inventory IdentifyExperts(const std::shared_ptr<hub::HubClient>& client,
                          const SetupOptions& options) {
  std::optional<Inventory> best;
  size_t most_agreeing = 0;
  std::string failures;
  // Argodrive DS4's are usually K3.1's.
  for (const std::string_view name : {hub::kK31Repository, hub::kK3Repository}) {
    try {
      Inventory inventory = TakeHubInventory(
          client, {std::string(name), options.revision.value_or("")}, options.Connections());
      inventory.model.imported = {options.imports};
      const size_t agreeing = CountAgreeingExperts(client, inventory, options.Connections());
      if (agreeing <= most_agreeing) continue;
      most_agreeing = agreeing;
      best = std::move(inventory);
      if (2 * agreeing > kExpertsToIdentifyBy) break;
    } catch (const Error& error) {
      if (error.kind() != ErrorKind::kNotFound) throw;
      failures += fmt::format("\n{}", error.what());
    }
  }
  if (best) return std::move(*best);
  Fail(ErrorKind::kCorrupt,
       "the experts in {} are neither those of {} nor those of {}; name their repository, as in "
       "`deltafin setup OWNER/NAME --from FOLDER`{}",
       options.imports[0].string(), hub::kK31Repository, hub::kK3Repository, failures);
}

void AddSmallFile(Inventory& inventory, const std::string& name, std::string contents) {
  ModelFile& file = inventory.model.files.emplace_back(ModelFile{name, contents.size()});
  file.digest = Sha256(contents);
  if (NeedsPlainCopy(file)) file.copy_checksum = io::Checksum(contents);
  inventory.copies.push_back(file.copy_checksum ? std::move(contents) : "");
}

Inventory RebuildInventory(const fs::path& root) {
  const fs::path meta = root / "k3-meta";
  const auto shards = ReadUpstreamInventory(meta / kUpstreamInventoryName);
  // Without digests, only loading the tokenizer shows that it is cut short.
  if (fs::exists(meta / "tiktoken.model")) text::Tokenizer::Load(meta);
  Inventory inventory = {{std::string(store::kMainModel)}};
  std::vector<ShardHeader> headers;
  for (const UpstreamShard& shard : shards) {
    headers.push_back(shard.RebuildHeader());
    inventory.model.files.push_back(
        {.name = shard.name, .bytes = shard.file_bytes, .is_shard = true});
  }
  inventory.copies.resize(shards.size());
  for (const char* name : {"LICENSE", "config.json", "generation_config.json",
                           "preprocessor_config.json", "tiktoken.model", "tokenizer_config.json"}) {
    if (fs::exists(meta / name))
      AddSmallFile(inventory, name, io::ReadWholeFile(meta / name, 32 * kMiB));
  }
  AddSmallFile(inventory, kShardIndexName, RebuildShardIndex(shards));
  try {
    CutIntoItems(AssembleCheckpoint(meta.string(), inventory.ConfigJson(), headers), inventory);
  } catch (const Error& error) {
    Fail(error.kind(),
         "the config and the inventory in {} are not of one model; restore both with upstream's "
         "setup, or give --from only the folders of experts.\n{}",
         meta.string(), error.what());
  }
  return inventory;
}

bool HasSameSource(const store::Item& first, const store::Item& second) {
  return std::ranges::equal(first.source, second.source, [](const auto& a, const auto& b) {
    return a.file == b.file && a.offset == b.offset && a.bytes == b.bytes;
  });
}

// The first group's items that are parts of shards. They come before those of the other files.
std::vector<store::Item> ListShardItems(std::vector<store::Item> items,
                                        const store::StoredModel& model) {
  std::erase_if(items, [&](const store::Item& item) {
    const size_t file = item.source[0].file;
    return file >= model.files.size() || !model.files[file].is_shard;
  });
  return items;
}

void RequireSameLayout(const store::Store& store, const Inventory& inventory) {
  const store::StoredModel& model = store.manifest.models[store.main_model()];
  bool is_same = model.groups == inventory.model.groups;
  for (size_t group = 0; is_same && group < model.groups.size(); ++group) {
    is_same =
        std::ranges::equal(ListShardItems(store.groups[group].index.Items(), model),
                           ListShardItems(inventory.groups[group], inventory.model), HasSameSource);
  }
  if (is_same) return;
  Fail(ErrorKind::kUsage,
       "the import's shards are not laid out as those of {}; name its repository, as in `deltafin "
       "setup OWNER/NAME`",
       model.imported.value_or(store::ImportOrigin()).repository);
}

void ReplaceFirstGroup(store::Store& store, const std::vector<store::Item>& items,
                       const std::vector<std::string>& headers, WorkerPool& workers) {
  const store::Group& old = store.groups[0];
  const store::Group staged = {old.model, store::GroupIndex(old.index.header(), items), old.files};
  const auto make_payload = [&](store::Item& item) {
    if (!item.is_present()) return Bytes();
    Bytes original = store::RestoreItem(item, store.ReadPayload(staged, item));
    const auto& [file, offset, bytes] = item.source[0];
    if (offset < headers[file].size()) {
      std::memcpy(original.data(), &headers[file][offset],
                  std::min<size_t>(bytes, headers[file].size() - offset));
    }
    return store::PackItem(item, std::move(original));
  };
  store.groups[0] = WriteGroup(store, staged, make_payload, workers);
  Save(ListIndexRecords(store, store.groups[0]));
  Sweep(store);
}

}  // namespace

Inventory TakeImportInventory(const std::shared_ptr<hub::HubClient>& client,
                              const SetupOptions& options) {
  const std::optional<fs::path> root = FindUpstreamRoot(options.imports);
  const fs::path configs = root ? *root / "k3-meta" : options.from.value_or("");
  const fs::path config_path = configs.empty() ? "" : configs / "config.json";
  hub::RepositoryChoice choice = options.ChooseRepository();
  if (!configs.empty() && LoadConfig(configs).family == ModelFamily::kK31 && !options.repository)
    choice.name = hub::kK31Repository;

  store::ImportOrigin origin = {options.imports};
  Inventory inventory;
  try {
    inventory = configs.empty() && !options.repository
                    ? IdentifyExperts(client, options)
                    : TakeMatchingInventory(client, choice, config_path, options.Connections());
  } catch (const Error& error) {
    if (!IsHubOutOfReach(error, options.repository || options.revision)) throw;
    if (configs.empty()) {
      Fail(error.kind(),
           "{}\nThese folders have only experts, so the spine must come from the hub, or from "
           "upstream's root or a checkpoint that another --from names.",
           error.what());
    }
    if (!client->settings().is_offline)
      Notice(fmt::format("going on without the hub, so the import is unchecked: {}", error.what()));
    inventory =
        options.from ? TakeInventory(*options.from, store::kMainModel) : RebuildInventory(*root);
    origin = {options.imports, true, choice.name, choice.revision};
  }
  inventory.model.imported = origin;
  if (options.from) inventory.model.source = store::ResolveFolder(*options.from);
  return inventory;
}

bool AttachToHub(store::Store& store, const std::shared_ptr<hub::HubClient>& client,
                 const WorkerOptions& connections, bool is_named, bool is_dry_run) {
  store::StoredModel& model = store.manifest.models[store.main_model()];
  DELTAFIN_ASSERT(model.imported.has_value() && store.main_model() == 0);
  const hub::RepositoryChoice choice = {model.imported->repository,
                                        model.hub ? model.hub->commit : model.imported->revision};
  if (client->settings().is_offline) return false;
  Inventory inventory;
  try {
    // A stop after the hub's copies were saved leaves those.
    const fs::path config = store.folder / model.name / "config.json";
    inventory =
        TakeMatchingInventory(client, choice, fs::exists(config) ? config : "", connections);
    RequireSameLayout(store, inventory);
  } catch (const Error& error) {
    if (!IsHubOutOfReach(error, is_named) && (is_named || error.kind() != ErrorKind::kUsage)) throw;
    Notice(fmt::format("the import stays unchecked: {}", error.what()));
    return false;
  }
  std::vector<store::Item> items = ListShardItems(store.groups[0].index.Items(), model);
  inventory.model.imported = model.imported;
  inventory.model.source = model.source;
  if (model.hub) inventory.model.hub = model.hub;
  const auto add_small_files = [&] {
    items.insert(items.end(), inventory.groups[0].begin() + items.size(),
                 inventory.groups[0].end());
  };
  if (is_dry_run) {
    model = inventory.model;
    add_small_files();
    store.groups[0].index = store::GroupIndex(store.groups[0].index.header(), items);
    return true;
  }

  // The other files get new numbers, so the index is without them while the manifest changes.
  const io::File replacing = store::LockToReplace(store.folder);
  WorkerPool workers({.cancellation = connections.cancellation});
  ReplaceFirstGroup(store, items, inventory.headers, workers);
  for (size_t file = 0; file < inventory.copies.size(); ++file) {
    if (inventory.model.files[file].copy_checksum)
      SavePlainCopy(store, model, inventory.model.files[file], inventory.copies[file]);
  }
  model = inventory.model;
  Save(ListManifestRecords(store));
  items = store.groups[0].index.Items();
  add_small_files();
  ReplaceFirstGroup(store, items, inventory.headers, workers);
  return true;
}

}  // namespace deltafin::install
