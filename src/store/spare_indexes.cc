#include "store/spare_indexes.h"

#include <algorithm>
#include <string>
#include <utility>

#include "base/fail.h"
#include "io/watchdog/deadline.h"

namespace deltafin::store {
namespace {

bool Continues(const GroupIndex& index, const GroupIndex& earlier) {
  return index.file_bytes().starts_with(earlier.file_bytes());
}

// A copy of the store that has drives of its own counts its generations apart.
bool DescribeSameFiles(const Store& store, const GroupIndex& one, const GroupIndex& other) {
  const auto is_listed = [&](const DataFile& file) {
    return store.manifest.FindDrive(file.drive_id).has_value();
  };
  return one.size() == other.size() && one.header().files == other.header().files &&
         std::ranges::all_of(one.header().files, is_listed);
}

// Counts the items that `other` lacks or has elsewhere, and whose first stripe is found on the
// drives where `index` puts it.
size_t CountItemsInPlace(const Store& store, const GroupIndex& index, const GroupIndex& other) {
  const Group group = store.OpenGroup(0, index);
  size_t count = 0;
  Bytes bytes;
  for (size_t number = 0; number < index.size(); ++number) {
    const Item item = index.At(number);
    if (!item.is_present() || item.stripes.empty()) continue;
    Item theirs = other.At(number);
    if (theirs.is_present()) theirs.state = item.state;
    if (EncodeItemRecord(number, item) == EncodeItemRecord(number, theirs)) continue;
    const Stripe& first = item.stripes[0];
    bytes.resize(first.bytes);
    count += std::ranges::all_of(first.places, [&](const io::FilePosition& place) {
      return group.ReadStripe(first, place, bytes);
    });
  }
  return count;
}

std::pair<size_t, size_t> ScoreAgainstData(const Store& store, const GroupIndex& index,
                                           const GroupIndex& other) {
  return {CountItemsInPlace(store, index, other),
          std::ranges::count(index.Items(), Item::State::kVerified, &Item::state)};
}

// Version 0.1 did not count compactions, so two of its indexes may show no order. Then the one
// that matches the data better is the newer.
bool IsNewerIndex(const Store& store, const GroupIndex& index, const GroupIndex& other) {
  if (index.header().generation != other.header().generation) {
    return index.header().generation > other.header().generation;
  }
  if (Continues(other, index) || !DescribeSameFiles(store, index, other)) return false;
  if (index.header().compactions != other.header().compactions) {
    return index.header().compactions > other.header().compactions;
  }
  return Continues(index, other) ||
         ScoreAgainstData(store, index, other) > ScoreAgainstData(store, other, index);
}

}  // namespace

std::optional<GroupIndex> ReadSpareIndex(const Manifest& manifest, const StoreDrive& drive,
                                         std::string_view group_name) {
  auto read = [path = SpareIndexPath(manifest, drive, group_name), id = manifest.id,
               name = std::string(group_name)] { return ReadGroupIndex(path, {.id = id}, name); };
  try {
    return io::CallWithDeadline(drive.folder, std::move(read));
  } catch (const Error& error) {
    if (error.kind() == ErrorKind::kCancelled) throw;
    return std::nullopt;
  }
}

std::optional<GroupIndex> ReadNewestSpareIndex(const Store& store, std::string_view group_name) {
  std::optional<GroupIndex> newest;
  for (const StoreDrive& drive : store.manifest.drives) {
    // The original of a copy goes its own way from the moment that the copy leaves its drives.
    if (drive.is_retiring && drive.ownership == Ownership::kBorrowed) continue;
    std::optional<GroupIndex> spare = ReadSpareIndex(store.manifest, drive, group_name);
    if (spare && (!newest || IsNewerIndex(store, *spare, *newest))) newest = std::move(spare);
  }
  return newest;
}

bool Supersedes(const Store& store, const GroupIndex& spare, const GroupIndex& own) {
  // A folder that may be a copy never wins against the drives.
  if (store.manifest.FindUnprovenDrive() != nullptr && DescribeSameFiles(store, spare, own)) {
    return spare.header().compactions >= own.header().compactions && !Continues(own, spare);
  }
  return IsNewerIndex(store, spare, own);
}

void RequireNotSuperseded(const Store& store, const GroupIndex& spare, const GroupIndex& own) {
  if (!Supersedes(store, spare, own)) return;
  Fail(ErrorKind::kCorrupt, "{} is older than the data on the drives; {}",
       IndexPath(store.folder, own.header().group).string(), SuggestRepair(store.folder));
}

}  // namespace deltafin::store
