#include "hub/item_fetcher.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/sizes.h"
#include "io/checksum/checksum.h"
#include "store/store_provenance.h"

namespace deltafin::hub {
namespace {

namespace fs = std::filesystem;

constexpr size_t kPartBytes = 32 * kMiB;
static_assert(kPartBytes <= kBatchBytes);

// The extents of `bytes` bytes from `first`, counted as if `extents` were joined.
std::vector<io::Extent> Slice(const std::vector<io::Extent>& extents, size_t first, size_t bytes) {
  std::vector<io::Extent> slice;
  size_t start = 0;
  for (const io::Extent& extent : extents) {
    const size_t from = std::max(first, start);
    const size_t to = std::min(first + bytes, start + extent.bytes);
    if (from < to) slice.push_back({extent.file, extent.offset + from - start, to - from});
    start += extent.bytes;
  }
  return slice;
}

// Each part is followed by its checksum, so the file needs no syncing, and seldom reaches a drive.
class PartFile {
 public:
  explicit PartFile(const fs::path& path) : file_(io::File::OpenToUpdate(path)) {}

  bool Load(size_t number, std::span<std::byte> part) const {
    if (file_.Size() < (number + 1) * kStrideBytes) return false;
    uint64_t checksum = 0;
    file_.Read(number * kStrideBytes, part);
    file_.Read(number * kStrideBytes + kPartBytes, std::as_writable_bytes(std::span(&checksum, 1)));
    return io::Checksum(part) == checksum;
  }

  void Save(size_t number, std::span<const std::byte> part) const {
    const uint64_t checksum = io::Checksum(part);
    file_.Write(number * kStrideBytes, part);
    file_.Write(number * kStrideBytes + kPartBytes, std::as_bytes(std::span(&checksum, 1)));
  }

 private:
  static constexpr size_t kStrideBytes = kPartBytes + sizeof(uint64_t);

  io::File file_;
};

void ReadInParts(const RemoteModel& remote, const store::Item& item, const fs::path& path,
                 std::span<std::byte> original, const RequestContext& context) {
  io::MakeFolder(path.parent_path());
  const PartFile saved(path);
  for (size_t first = 0; first < original.size(); first += kPartBytes) {
    const std::span<std::byte> part =
        original.subspan(first, std::min(kPartBytes, original.size() - first));
    const bool is_last = first + part.size() == original.size();
    if (!is_last && saved.Load(first / kPartBytes, part)) {
      if (context.on_bytes) context.on_bytes(part.size());
      continue;
    }
    const std::vector<io::Extent> extents = Slice(item.source, first, part.size());
    remote.Read({&extents, 1}, {&part, 1}, context);
    if (!is_last) saved.Save(first / kPartBytes, part);
  }
}

store::PackedItem Pack(const RemoteModel& remote, const store::NumberedItem& wanted, Bytes original,
                       const RequestContext& context) {
  store::PackedItem packed = {wanted.number, wanted.item};
  // If the item was stored before with other bytes, one of the two transfers was wrong.
  if (const uint64_t before = wanted.item.checksum; before != 0) {
    if (const uint64_t now = io::Checksum(original); now != before) {
      original = Bytes();
      original = remote.ReadUntilRepeated(wanted.item.source, {before, now},
                                          {context.cancellation, context.max_outage_s});
    }
  }
  packed.payload = store::PackItem(packed.item, std::move(original));
  return packed;
}

}  // namespace

void FetchItems(const RemoteModel& remote, store::LiveStore& store, size_t group,
                std::span<const store::NumberedItem> items, const RequestContext& context,
                const store::LiveStore::RoomMaker& make_room) {
  std::vector<Bytes> originals;
  std::vector<std::vector<io::Extent>> extents;
  std::vector<std::span<std::byte>> buffers;
  for (const store::NumberedItem& wanted : items) {
    buffers.emplace_back(originals.emplace_back(wanted.item.original_bytes()));
    extents.push_back(wanted.item.source);
  }
  const bool is_large = originals[0].size() > kBatchBytes;
  const fs::path parts =
      IncomingFolder(store.opened().folder) /
      fmt::format("{}.{}.part", store.opened().groups[group].name(), items[0].number);
  if (is_large && !remote.copies().Find(extents[0][0].file)) {
    ReadInParts(remote, items[0].item, parts, originals[0], context);
  } else {
    remote.Read(extents, buffers, context);
  }

  std::vector<store::PackedItem> batch;
  batch.reserve(items.size());
  for (size_t i = 0; i < items.size(); ++i) {
    batch.push_back(Pack(remote, items[i], std::move(originals[i]), context));
    const uint64_t before = items[i].item.checksum;
    if (before != 0 && before != batch.back().item.checksum &&
        store.opened().groups[group].model == store.opened().main_model()) {
      store::RecordCorrection(store.opened().folder);
    }
  }
  store.Add(group, std::move(batch), make_room);
  if (std::error_code ignored; is_large) fs::remove(parts, ignored);
}

fs::path IncomingFolder(const fs::path& store) { return store / "incoming"; }

}  // namespace deltafin::hub
