#pragma once

#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

#include "format/checkpoint/checkpoint.h"
#include "store/store.h"

namespace deltafin::install {

// A checkpoint cut into items, all absent. Each byte of each of its files is in exactly one item.
struct Inventory {
  store::StoredModel model;
  std::vector<std::vector<store::Item>> groups;  // In the order of `model.groups`.
  std::vector<std::string> copies;   // For each file: its contents, if it has a plain copy.
  std::vector<std::string> headers;  // For each shard, if they came from the hub.

  // Throws if the model has no config.json.
  const std::string& ConfigJson() const;
};

// Lists all of a checkpoint's files. The shards come first, so that they keep their numbers.
std::vector<std::string> ListCheckpointFiles(const std::filesystem::path& folder,
                                             const Checkpoint& checkpoint);

// Reads no weights, so a large file has a digest only if one is known. Throws like ReadCheckpoint.
Inventory TakeInventory(const std::filesystem::path& folder, std::string_view model_name);

// True for the config and the tokenizer, which are read before the store is opened.
bool NeedsPlainCopy(const ModelFile& file);
// Both make the groups of an inventory whose files are listed already, shards first.
void CutIntoItems(const Checkpoint& checkpoint, Inventory& inventory);
void CutIntoPlainItems(std::vector<store::Item> borrowed, Inventory& inventory);

// The parts of the main model's embedding, in order.
std::vector<store::ItemAddress> FindEmbedding(const store::Store& store);

}  // namespace deltafin::install
