#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

#include "store/layout/item.h"

namespace deltafin::store {

struct DataFile {
  std::string drive_id;
  std::string name;  // Within the drive's data folder.

  bool operator==(const DataFile&) const = default;
};

struct IndexHeader {
  std::string store_id;
  std::string group;        // Such as "main.layer-003".
  uint64_t generation = 0;  // 0 until the group is first stored, and one more with each rewrite.
  uint64_t layout = 0;      // The Manifest::Layout by which it was placed.
  std::vector<DataFile> files;
  // How often the index was written anew without its replaced records. Version 0.1 kept no count.
  uint64_t compactions = 0;
};

// The items of one group, and where they lie. They stay encoded, which for K3 takes a fifth of the
// memory. Any thread may read it.
class GroupIndex {
 public:
  GroupIndex(const IndexHeader& header, const std::vector<Item>& items);
  // Throws kNotFound or kCorrupt, with the cause but no remedy.
  static GroupIndex Read(const std::filesystem::path& path);

  const IndexHeader& header() const { return header_; }
  size_t size() const { return records_.size(); }
  Item At(size_t number) const;
  std::vector<Item> Items() const;
  // Without an append that has not finished.
  const std::string& file_bytes() const { return bytes_; }
  // Whether a record that is all there has a wrong checksum. Those after it are left out too.
  bool has_damaged_tail() const { return has_damaged_tail_; }
  // How many records have been replaced by later ones.
  size_t stale_records() const { return stale_records_; }
  // `records` are from EncodeItemRecord.
  GroupIndex With(std::string_view records) const { return {bytes_ + std::string(records), path_}; }

 private:
  GroupIndex(std::string bytes, std::filesystem::path path);

  std::string bytes_;
  std::filesystem::path path_;  // For messages.
  IndexHeader header_;
  std::vector<size_t> records_;  // Where each item's latest record starts.
  size_t stale_records_ = 0;
  bool has_damaged_tail_ = false;
};

// Appended to an index file, it replaces that item.
std::string EncodeItemRecord(size_t number, const Item& item);

}  // namespace deltafin::store
