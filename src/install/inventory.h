#pragma once

#include <filesystem>
#include <string_view>
#include <vector>

#include "format/store/item.h"
#include "format/store/manifest.h"

namespace deltafin {

// A checkpoint cut into items, all absent. Each byte of each of its files is in exactly one.
struct Inventory {
  StoredModel model;
  std::vector<std::vector<Item>> groups;  // As in `model.groups`.
};

// Reads no weights. Throws like ReadCheckpoint.
Inventory TakeInventory(const std::filesystem::path& folder, std::string_view model_name);

// Whether it is a part of the embedding, which is read a row at a time.
bool IsReadByRows(const Item& item);

}  // namespace deltafin
