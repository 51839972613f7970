#include "format/store/live_store.h"

#include <algorithm>
#include <iterator>
#include <map>
#include <utility>

#include "base/fail.h"
#include "format/store/free_space.h"
#include "io/checksum.h"

namespace deltafin {
namespace {

namespace fs = std::filesystem;

// An index is written anew when it has this many replaced records for each item.
constexpr size_t kMostStaleRecordsPerItem = 3;

// Opens a group's data files as they are asked for. The store's own are read-only, and uncached.
class WritableFiles {
 public:
  explicit WritableFiles(const Group& group) : group_(group) {}

  const File& operator[](size_t file) {
    if (!files_.contains(file)) files_.emplace(file, File::OpenToUpdate(group_.files[file].path));
    return files_.at(file);
  }
  void Sync() const {
    for (const auto& [number, file] : files_) file.Sync();
  }

 private:
  const Group& group_;
  std::map<size_t, File> files_;
};

bool IsReservedFor(const Item& recorded, const Arrival& arrival) {
  return !recorded.is_present() && recorded.checksum == arrival.item.checksum &&
         recorded.payload_bytes() == arrival.payload.size();
}

// `bytes` are what the file should hold, of which it has the first `known` unless a crash came
// between two writes.
void Extend(const fs::path& path, std::string_view bytes, size_t known, bool must_last) {
  const File file = File::OpenToUpdate(path);
  if (file.Size() != known) return ReplaceWholeFile(path, bytes);
  file.Write(known, std::as_bytes(std::span(bytes.substr(known))));
  if (must_last) file.Sync();
}

}  // namespace

LiveStore::LiveStore(Store store) : store_(std::move(store)), seen_(store_.groups.size()) {
  for (const Group& group : store_.groups) placers_.push_back(MakePlacer(group));
}

LiveStore::Placer LiveStore::MakePlacer(const Group& group) const {
  std::vector<size_t> files;
  std::vector<double> shares;
  for (size_t file = 0; file < group.files.size(); ++file) {
    if (group.files[file].is_lost) continue;
    files.push_back(file);
    shares.push_back(store_.manifest.drives[group.files[file].drive].share);
  }
  return {std::move(files), Striper(std::move(shares), store_.manifest.copies)};
}

std::shared_ptr<const GroupIndex> LiveStore::Refresh(size_t group) {
  const IndexHeader& header = store_.groups[group].index.header();
  const fs::path path = IndexPath(store_.folder, header.group);
  const std::scoped_lock lock(mutex_);
  std::error_code error;
  Seen now = {nullptr, fs::file_size(path, error), fs::last_write_time(path, error)};
  Seen& seen = seen_[group];
  if (seen.index && seen.file_bytes == now.file_bytes && seen.time == now.time) return seen.index;
  try {
    now.index = std::make_shared<GroupIndex>(ReadGroupIndex(path, store_.manifest, header.group));
  } catch (const Error& fault) {
    Fail(fault.kind(), "{}; {}", fault.what(), SuggestRepair(store_.folder));
  }
  if (now.index->header().generation != header.generation) {
    Fail(ErrorKind::kIo, "{} was re-placed after this process opened it; start it again",
         store_.folder.string());
  }
  seen = std::move(now);
  return seen.index;
}

Item LiveStore::At(ItemAddress address) const {
  const std::scoped_lock lock(mutex_);
  const std::shared_ptr<const GroupIndex>& index = seen_[address.group].index;
  return (index ? *index : store_.groups[address.group].index).At(address.item);
}

// The lock is not held while the drives are busy, so the room is reserved first.
void LiveStore::Add(size_t group, std::vector<Arrival> arrivals, const RoomMaker& make_room) {
  const File pin = Pin(group);
  Reserve(group, arrivals, make_room);
  Write(group, arrivals);
  Confirm(group, arrivals);
}

void LiveStore::Reserve(size_t group, std::vector<Arrival>& arrivals, const RoomMaker& make_room) {
  Placer& placer = placers_[group];
  if (placer.files.empty()) {
    Fail(ErrorKind::kNotFound, "no data file of {} is within reach; {}",
         store_.groups[group].name(), SuggestRepair(store_.folder));
  }
  const IndexLock lock(store_.folder);
  const std::shared_ptr<const GroupIndex> index = Refresh(group);
  std::erase_if(arrivals,
                [&](const Arrival& arrival) { return index->At(arrival.number).is_present(); });
  FreeSpace space(*index);
  std::vector<NumberedItem> reservations;
  uint64_t room_bytes = 0;
  for (Arrival& arrival : arrivals) {
    Item& item = arrival.item;
    item.state = Item::State::kAbsent;
    // Whoever made it has crashed, or is writing the same bytes to the same places.
    if (Item recorded = index->At(arrival.number); IsReservedFor(recorded, arrival)) {
      item.stripes = std::move(recorded.stripes);
      continue;
    }
    item.stripes = placer.striper.Place(arrival.payload.size(), item.largest_stripe_bytes());
    std::span<const std::byte> rest(arrival.payload);
    for (Stripe& stripe : item.stripes) {
      stripe.checksum = Checksum(rest.first(stripe.bytes));
      rest = rest.subspan(stripe.bytes);
      for (FilePosition& place : stripe.places) {
        place.file = placer.files[place.file];
        place.offset = space.Take(place.file, stripe.bytes);
      }
    }
    room_bytes += item.room_bytes();
    reservations.push_back({arrival.number, item});
  }
  if (make_room && room_bytes > 0) make_room(room_bytes, lock);
  Replace(group, reservations, lock);
}

void LiveStore::Write(size_t group, std::span<const Arrival> arrivals) const {
  const Group& target = store_.groups[group];
  WritableFiles files(target);
  for (const Arrival& arrival : arrivals) {
    std::span<const std::byte> rest(arrival.payload);
    for (const Stripe& stripe : arrival.item.stripes) {
      for (const auto& [file, offset] : stripe.places) {
        if (!target.files[file].is_lost) files[file].Write(offset, rest.first(stripe.bytes));
      }
      rest = rest.subspan(stripe.bytes);
    }
  }
  files.Sync();
}

void LiveStore::Confirm(size_t group, std::span<const Arrival> arrivals) {
  const IndexLock lock(store_.folder);
  const std::shared_ptr<const GroupIndex> index = Refresh(group);
  std::vector<NumberedItem> confirmed;
  for (const Arrival& arrival : arrivals) {
    Item item = index->At(arrival.number);
    if (EncodeItemRecord(0, item) != EncodeItemRecord(0, arrival.item)) continue;
    item.state = Item::State::kUnverified;
    confirmed.push_back({arrival.number, std::move(item)});
  }
  Replace(group, confirmed, lock);
}

void LiveStore::Drop(size_t group, std::span<const size_t> numbers, const IndexLock& lock) {
  if (numbers.empty()) return;
  const std::shared_ptr<const GroupIndex> index = Refresh(group);
  std::vector<NumberedItem> dropped;
  std::vector<Stripe> stripes;
  for (const size_t number : numbers) {
    Item item = index->At(number);
    std::ranges::move(std::exchange(item.stripes, {}), std::back_inserter(stripes));
    item.state = Item::State::kAbsent;
    dropped.push_back({number, std::move(item)});
  }
  Replace(group, dropped, lock);

  const Group& target = store_.groups[group];
  const FreeSpace space(*Refresh(group));
  WritableFiles files(target);
  for (const Stripe& stripe : stripes) {
    for (const FilePosition& place : stripe.places) {
      // Another item may name the same stripe.
      if (target.files[place.file].is_lost || !space.IsFree(place, stripe.bytes)) continue;
      files[place.file].PunchHole(place.offset, RoundUp(stripe.bytes, kBlockBytes));
    }
  }
}

void LiveStore::Replace(size_t group, std::span<const NumberedItem> items,
                        const IndexLock& /*lock*/) {
  if (items.empty()) return;
  const std::shared_ptr<const GroupIndex> before = Refresh(group);
  std::string records;
  for (const auto& [number, item] : items) records += EncodeItemRecord(number, item);
  GroupIndex index = before->With(records);
  const bool is_bloated = index.stale_records() > kMostStaleRecordsPerItem * index.size();
  if (is_bloated) index = GroupIndex(index.header(), index.Items());

  // Room is reused only after the record that frees it is safe. Any other record that a power cut
  // takes only has its item fetched or hashed again.
  const bool frees_room = std::ranges::any_of(
      items, [](const NumberedItem& numbered) { return numbered.item.stripes.empty(); });
  const auto save = [&](const fs::path& path, bool must_last) {
    if (is_bloated) return ReplaceWholeFile(path, index.file_bytes());
    Extend(path, index.file_bytes(), before->file_bytes().size(), must_last);
  };
  const std::string& name = index.header().group;
  save(IndexPath(store_.folder, name), frees_room);
  for (const StoreDrive& drive : store_.manifest.drives) {
    if (drive.keeps_spares()) save(SpareIndexPath(store_.manifest, drive, name), false);
  }
  Refresh(group);
}

}  // namespace deltafin
