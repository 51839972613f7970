#pragma once

#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

#include "format/checkpoint/checkpoint.h"
#include "store/store.h"

namespace deltafin::install {

// A checkpoint cut into items, all absent. Each byte of each of its files is in exactly one.
struct Inventory {
  store::StoredModel model;
  std::vector<std::vector<store::Item>> groups;  // As in `model.groups`.
  std::vector<std::string> copies;  // For each file: its contents, if it has a plain copy.

  // Throws if there is none.
  const std::string& ConfigJson() const;
};

// The shards come first, so that they keep the checkpoint's numbers.
std::vector<std::string> ListCheckpointFiles(const std::filesystem::path& folder,
                                             const Checkpoint& checkpoint);

// Reads no weights, so a large file has a digest only if one is known. Throws like ReadCheckpoint.
Inventory TakeInventory(const std::filesystem::path& folder, std::string_view model_name);

// The config and the tokenizer, which are read before the store is opened.
bool NeedsPlainCopy(const ModelFile& file);
// Each makes the groups of an inventory that has its files. The checkpoint's shards are the first.
void CutIntoItems(const Checkpoint& checkpoint, Inventory& inventory);
void CutIntoPlainItems(std::vector<store::Item> borrowed, Inventory& inventory);

// The parts of the main model's embedding, in order.
std::vector<store::ItemAddress> FindEmbedding(const store::Store& store);

}  // namespace deltafin::install
