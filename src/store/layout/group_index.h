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
  // How often the index was rewritten without its stale records. Version 0.1 kept no count.
  uint64_t compactions = 0;
  // Whether the group was written for coded experts. Any that is not coded then would not shrink.
  bool codes_experts = false;
};

// The items of one group, and where they lie: a header, then an append-only log of item records.
// The records stay encoded, which for K3 takes a fifth of the memory. Any thread may read it.
class GroupIndex {
 public:
  GroupIndex(const IndexHeader& header, const std::vector<Item>& items);
  // Throws kNotFound or kCorrupt, with the cause but no remedy.
  static GroupIndex Read(const std::filesystem::path& path);

  const IndexHeader& header() const { return header_; }
  size_t size() const { return records_.size(); }
  Item At(size_t number) const;
  std::vector<Item> Items() const;
  // The index file's contents, without any unfinished append.
  const std::string& file_bytes() const { return bytes_; }
  // Whether a complete record has a wrong checksum. It and all later records are left out.
  bool has_damaged_tail() const { return has_damaged_tail_; }
  // How many records have been replaced by later ones.
  size_t stale_records() const { return stale_records_; }
  // A copy of the index with `records`, which come from EncodeItemRecord, appended.
  GroupIndex With(std::string_view records) const { return {bytes_ + std::string(records), path_}; }

 private:
  GroupIndex(std::string bytes, std::filesystem::path path);

  std::string bytes_;
  std::filesystem::path path_;  // Names the index in messages.
  IndexHeader header_;
  std::vector<size_t> records_;  // Where each item's latest record starts.
  size_t stale_records_ = 0;
  bool has_damaged_tail_ = false;
};

// The record that, appended to an index file, replaces item `number`.
std::string EncodeItemRecord(size_t number, const Item& item);

}  // namespace deltafin::store
