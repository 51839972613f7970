#include "install/file_layout.h"

#include <algorithm>

#include "format/checkpoint/digest.h"
#include "io/files/file.h"

namespace deltafin::install {

std::vector<FileSegment> ListSegments(const store::Store& store, size_t file,
                                      std::span<const store::ItemAddress> addresses) {
  std::vector<FileSegment> segments;
  for (size_t owner = 0; owner < addresses.size(); ++owner) {
    const store::Item item = store.groups[addresses[owner].group].index.At(addresses[owner].item);
    size_t start = 0;
    for (const io::Extent& extent : item.source) {
      if (extent.file == file) segments.push_back({extent, owner, start});
      start += extent.bytes;
    }
  }
  std::ranges::sort(segments, {}, [](const FileSegment& segment) { return segment.extent.offset; });
  return segments;
}

Bytes ReadOriginal(const store::Store& store, size_t group, const store::Item& item) {
  const store::Group& holder = store.groups[group];
  Bytes payload = store.ReadPayload(holder, item);
  // A shard would otherwise push all else out of the page cache.
  for (const store::Stripe& stripe : item.stripes) {
    for (const auto& [file, offset] : stripe.places) {
      if (!holder.files[file].is_lost)
        holder.files[file].opened->DropPageCache(offset, RoundUp(stripe.bytes, io::kBlockBytes));
    }
  }
  return store::RestoreItem(item, std::move(payload));
}

FileLayout::FileLayout(const store::Store& store, size_t model)
    : store_(store), model_(model), items_(store.manifest.models[model].files.size()) {
  for (size_t group = 0; group < store.groups.size(); ++group) {
    if (store.groups[group].model != model) continue;
    for (store::ItemAddress address = {group}; address.item < store.groups[group].index.size();
         ++address.item) {
      for (const io::Extent& extent : At(address).source) {
        std::vector<store::ItemAddress>& items = items_.at(extent.file);
        if (items.empty() || items.back() != address) items.push_back(address);
      }
    }
  }
}

std::vector<const store::Group*> FileLayout::HoldersOf(size_t file) const {
  std::vector<const store::Group*> holders;
  for (const store::ItemAddress& address : items_[file]) {
    const store::Group* group = &store_.groups[address.group];
    if (holders.empty() || holders.back() != group) holders.push_back(group);
  }
  return holders;
}

bool FileLayout::IsWhole(size_t file) const {
  return std::ranges::all_of(items_[file],
                             [&](store::ItemAddress address) { return At(address).is_present(); });
}

std::string FileLayout::Hash(size_t file, const std::string& like,
                             const std::function<void(uint64_t bytes)>& on_bytes) const {
  FileDigest digest({.bytes = store_.manifest.models[model_].files[file].bytes, .digest = like});
  std::optional<size_t> loaded;
  Bytes original;
  for (const FileSegment& segment : ListSegments(store_, file, items_[file])) {
    if (loaded != segment.owner) {
      const store::ItemAddress address = items_[file][segment.owner];
      original = Bytes();
      original = ReadOriginal(store_, address.group, At(address));
      loaded = segment.owner;
    }
    digest.Add(std::span(original).subspan(segment.start, segment.extent.bytes));
    on_bytes(segment.extent.bytes);
  }
  return digest.Finish();
}

}  // namespace deltafin::install
