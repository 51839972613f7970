#pragma once

#include <cstddef>
#include <functional>
#include <map>
#include <optional>
#include <span>
#include <vector>

#include "store/live_store.h"

namespace deltafin::install {

// Whether the items that the drives hold of one of a model's files have its digest.
struct FileCheck {
  enum class Result { kMatch, kMismatch, kUnreadable, kIncomplete };

  Result result = Result::kIncomplete;
  // The items as they were read, by group. For kUnreadable, only the item that failed.
  std::map<size_t, std::vector<store::NumberedItem>> items;
  bool has_borrowed = false;  // Some bytes were sought in the main model.
};

// `addresses` are all items with bytes of that file. One item is in memory at a time: `await` is
// called before it is read, and `on_bytes` as it is hashed. Both may throw.
FileCheck CheckFile(store::LiveStore& store, size_t model, size_t file,
                    std::span<const store::ItemAddress> addresses,
                    const std::function<void(store::ItemAddress)>& await,
                    const std::function<void(size_t bytes)>& on_bytes);

// The main model's item that a borrowed one stands for, if it is present.
std::optional<store::ItemAddress> FindLender(store::LiveStore& store, const store::Item& borrowed);

}  // namespace deltafin::install
