#include "install/setup/inventory.h"

#include <fmt/format.h>

#include <algorithm>
#include <iterator>
#include <set>

#include "base/console.h"
#include "base/fail.h"
#include "format/checkpoint/digest.h"
#include "format/checkpoint/file_digests.h"
#include "io/checksum/checksum.h"
#include "open/weights_mark.h"

namespace deltafin::install {
namespace {

namespace fs = std::filesystem;

constexpr size_t kPlainPartBytes = 64 * kMiB;
constexpr size_t kLargestCopiedBytes = 32 * kMiB;

// What Git and the hub's client keep about a download is no part of the model.
bool IsBookkeeping(const fs::path& name) { return name == ".git" || name == ".cache"; }

void AddTensor(const TensorSpec& spec, const StoredTensor& stored,
               std::vector<store::Item>& items) {
  const io::Extent& whole = stored.extent;
  const auto add = [&](size_t first, size_t end) -> store::Item& {
    return items.emplace_back(
        store::Item{.kind = stored.is_f32 ? store::Item::Kind::kF32 : store::Item::Kind::kBf16,
                    .tensor = spec.name,
                    .first = first,
                    .source = {{whole.file, whole.offset + first, end - first}}});
  };
  if (!spec.is_matrix || spec.id.role == Role::kEmbedding) {
    for (size_t first = 0; first < whole.bytes; first += kPlainPartBytes) {
      add(first, std::min(first + kPlainPartBytes, whole.bytes));
    }
    return;
  }
  const size_t cols = spec.shape[1];
  const std::vector<size_t> cuts = CutRows(spec, kSpinePieceBytes);
  for (size_t i = 0; i + 1 < cuts.size(); ++i) {
    store::Item& part = add(cuts[i] * cols * 2, cuts[i + 1] * cols * 2);
    part.form = store::Item::Form::kPackedRows;
    part.cols = cols;
  }
}

store::Item DescribeExpert(const Checkpoint& checkpoint, size_t number) {
  store::Item item = {.kind = store::Item::Kind::kExpert,
                      .first = number,
                      .source = checkpoint.ExpertExtents(number)};
  for (size_t i = kExpertMatrices; i < item.source.size(); ++i) {
    item.form = store::Item::Form::kPackedScales;
    item.scale_bytes += item.source[i].bytes;
  }
  return item;
}

// Adds items for the rest of a file: its header, gaps, and tensors that are not read.
void AddRest(size_t file, uint64_t file_bytes, std::vector<io::Extent> taken,
             std::vector<store::Item>& items) {
  std::ranges::sort(taken, {}, &io::Extent::offset);
  taken.push_back({file, file_bytes, 0});
  size_t room = 0;
  uint64_t offset = 0;
  for (const io::Extent& next : taken) {
    while (offset < next.offset) {
      if (room == 0) {
        items.emplace_back();
        room = kPlainPartBytes;
      }
      const size_t bytes = std::min<uint64_t>(room, next.offset - offset);
      items.back().source.push_back({file, offset, bytes});
      offset += bytes;
      room -= bytes;
    }
    offset = next.offset + next.bytes;
  }
}

std::vector<store::Item> ListRest(const Inventory& inventory) {
  const std::vector<ModelFile>& files = inventory.model.files;
  std::vector<std::vector<io::Extent>> taken(files.size());
  for (const std::vector<store::Item>& group : inventory.groups) {
    for (const store::Item& item : group) {
      for (const io::Extent& extent : item.source) taken[extent.file].push_back(extent);
    }
  }
  std::vector<store::Item> items;
  for (size_t file = 0; file < files.size(); ++file) {
    AddRest(file, files[file].bytes, std::move(taken[file]), items);
  }
  return items;
}

}  // namespace

const std::string& Inventory::ConfigJson() const {
  const auto file = std::ranges::find(model.files, "config.json", &ModelFile::name);
  if (file == model.files.end()) {
    Fail(ErrorKind::kUnsupported, "the repository has no config.json; name one with a whole model");
  }
  return copies[file - model.files.begin()];
}

std::vector<std::string> ListCheckpointFiles(const fs::path& folder, const Checkpoint& checkpoint) {
  std::vector<std::string> names = checkpoint.ShardNames(folder);
  std::set<std::string> others;
  for (fs::recursive_directory_iterator entry(folder); entry != end(entry); ++entry) {
    std::error_code error;
    if (entry.depth() == 0 && IsBookkeeping(entry->path().filename())) {
      entry.disable_recursion_pending();
    } else if (entry->is_regular_file(error)) {
      others.insert(entry->path().lexically_relative(folder).string());
    } else if (entry->is_symlink() || !entry->is_directory()) {
      Notice(fmt::format("leaving out {}, which is not an ordinary file", entry->path().string()));
    }
  }
  for (const std::string& shard : names) others.erase(shard);
  names.insert(names.end(), others.begin(), others.end());
  return names;
}

Inventory TakeInventory(const fs::path& folder, std::string_view model_name) {
  const fs::path resolved = store::ResolveFolder(folder);
  const Checkpoint checkpoint = ReadCheckpoint(resolved);
  Inventory inventory = {{std::string(model_name), resolved}};
  std::vector<ModelFile>& files = inventory.model.files;
  for (const std::string& name : ListCheckpointFiles(resolved, checkpoint)) {
    const io::File opened = io::File::OpenToRead(resolved / name);
    ModelFile& file = files.emplace_back(ModelFile{name, opened.Size(), SampleFile(opened)});
    file.is_shard = files.size() <= checkpoint.table.files.size();
    file.digest = FindKnownDigest(resolved, name).value_or(KnownDigest()).digest;
    std::string& copy = inventory.copies.emplace_back();
    if (!NeedsPlainCopy(file)) continue;
    copy = io::ReadWholeFile(opened.path(), file.bytes);
    file.copy_checksum = io::Checksum(copy);
    FileDigest digest(file);
    digest.Add(std::as_bytes(std::span(copy)));
    file.digest = digest.Finish();
    RequireKnownDigest(resolved, name, file.digest);
  }
  CutIntoItems(checkpoint, inventory);
  return inventory;
}

bool NeedsPlainCopy(const ModelFile& file) {
  const fs::path name = file.name;
  return !name.has_parent_path() && (name.extension() == ".json" || name.extension() == ".model") &&
         name != "model.safetensors.index.json" && file.bytes <= kLargestCopiedBytes;
}

void CutIntoItems(const Checkpoint& checkpoint, Inventory& inventory) {
  const ModelConfig& config = checkpoint.config;
  inventory.model.identity = checkpoint.identity;
  inventory.model.expert_encoding = checkpoint.expert_encoding;
  // The shards' headers go first, so that each shard is done with when its last layer is.
  inventory.model.groups = {"files"};
  for (size_t layer = 0; layer < config.layers(); ++layer) {
    inventory.model.groups.push_back(fmt::format("layer-{:03}", layer));
  }
  inventory.model.groups.emplace_back("ends");
  inventory.groups.resize(inventory.model.groups.size());
  for (const TensorSpec& spec : ListSpine(config)) {
    AddTensor(spec, checkpoint.spine.at(spec.id), inventory.groups[1 + spec.id.layer]);
  }
  for (size_t number = 0; number < config.expert_count(); ++number) {
    const size_t layer = config.dense_layers + number / config.router.experts;
    inventory.groups[1 + layer].push_back(DescribeExpert(checkpoint, number));
  }
  inventory.groups[0] = ListRest(inventory);
}

void CutIntoPlainItems(std::vector<store::Item> borrowed, Inventory& inventory) {
  inventory.model.groups = {"files"};
  inventory.groups = {std::move(borrowed)};
  std::ranges::move(ListRest(inventory), std::back_inserter(inventory.groups[0]));
}

std::vector<store::ItemAddress> FindEmbedding(const store::Store& store) {
  std::vector<store::ItemAddress> parts;
  for (size_t group = 0; group < store.groups.size(); ++group) {
    if (store.groups[group].name() != fmt::format("{}.ends", store::kMainModel)) continue;
    const store::GroupIndex& index = store.groups[group].index;
    for (size_t item = 0; item < index.size(); ++item) {
      if (index.At(item).is_read_by_rows()) parts.push_back({group, item});
    }
  }
  return parts;
}

}  // namespace deltafin::install
