#pragma once

// Reading a model's original files back from the items that hold their bytes.

#include <cstddef>
#include <functional>
#include <span>
#include <string>
#include <vector>

#include "store/store.h"

namespace deltafin::install {

// Consecutive bytes of a file, and where they are.
struct FileSegment {
  io::Extent extent;
  size_t owner = 0;  // The item that holds them, as an index into the addresses.
  size_t start = 0;  // Their offset in that item's original bytes.
};

// Lists a file's segments by offset. `addresses` are all items with bytes of that file.
std::vector<FileSegment> ListSegments(const store::Store& store, size_t file,
                                      std::span<const store::ItemAddress> addresses);
// Reads and unpacks an item, leaving nothing in the page cache. Throws like Store::ReadPayload.
Bytes ReadOriginal(const store::Store& store, size_t group, const store::Item& item);

// Which items hold each of a model's files. The store must outlive it, and may be written
// meanwhile.
class FileLayout {
 public:
  FileLayout(const store::Store& store, size_t model);

  // The items with bytes of the file, in the order of their groups.
  const std::vector<store::ItemAddress>& ItemsOf(size_t file) const { return items_[file]; }
  store::Item At(store::ItemAddress address) const {
    return store_.groups[address.group].index.At(address.item);
  }
  std::vector<const store::Group*> HoldersOf(size_t file) const;
  bool IsWhole(size_t file) const;
  // Hashes a whole file as the drives have it, with the algorithm of the digest `like`. `on_bytes`
  // is told of the progress, and may throw.
  std::string Hash(size_t file, const std::string& like,
                   const std::function<void(uint64_t bytes)>& on_bytes) const;

 private:
  const store::Store& store_;
  size_t model_;
  std::vector<std::vector<store::ItemAddress>> items_;
};

}  // namespace deltafin::install
