#include "store/live_store.h"

#include <algorithm>
#include <iterator>
#include <map>
#include <utility>

#include "base/fail.h"
#include "io/checksum/checksum.h"
#include "io/watchdog/deadline.h"
#include "io/watchdog/watchdog.h"
#include "store/drives/guard.h"
#include "store/free_space.h"
#include "store/spare_indexes.h"

namespace deltafin::store {
namespace {

namespace fs = std::filesystem;

// An index is compacted when it has more than this many stale records for each item.
constexpr size_t kMostStaleRecordsPerItem = 3;

// Opens a group's data files as they are asked for. The store's own are read-only, and uncached.
class WritableFiles {
 public:
  explicit WritableFiles(std::vector<std::optional<fs::path>> paths) : paths_(std::move(paths)) {}

  // Returns null for a file that is out of reach.
  const io::File* Open(size_t file) {
    const std::optional<fs::path>& path = paths_[file];
    if (!path) return nullptr;
    if (!files_.contains(file)) files_.emplace(file, io::File::OpenToUpdate(*path));
    return &files_.at(file);
  }
  void Sync() const {
    for (const auto& [number, file] : files_) file.Sync();
  }

 private:
  std::vector<std::optional<fs::path>> paths_;
  std::map<size_t, io::File> files_;
};

[[noreturn]] void FailOutOfReach(const Store& store, const io::FileTable::Entry& file) {
  const StoreDrive& drive = store.manifest.drives[file.drive];
  if (!drive.is_writable()) RequireWritable(store.manifest, drive);  // Throws the precise reason.
  Fail(ErrorKind::kNotFound,
       "cannot write {}: it is gone, or the drive at {} is missing; connect the drive, or else {}",
       file.path.string(), drive.folder.string(), SuggestRepair(store.folder));
}

bool IsPlacedWithin(const Item& item, std::span<const size_t> files) {
  for (const Stripe& stripe : item.stripes) {
    for (const io::FilePosition& place : stripe.places) {
      if (std::ranges::find(files, place.file) == files.end()) return false;
    }
  }
  return true;
}

bool IsReservedFor(const Item& recorded, const PackedItem& packed) {
  return !recorded.is_present() && recorded.checksum == packed.item.checksum &&
         recorded.payload_bytes() == packed.payload.size();
}

// Appends to a file so that it holds `bytes`. It has the first `known` of them already, unless a
// crash came between two writes, and then it is replaced.
void Extend(const fs::path& path, std::string_view bytes, size_t known, bool must_last) {
  const io::File file = io::File::OpenToUpdate(path);
  if (file.Size() != known) return io::ReplaceWholeFile(path, bytes);
  file.Write(known, std::as_bytes(std::span(bytes.substr(known))));
  if (must_last) file.Sync();
}

}  // namespace

LiveStore::LiveStore(Store store)
    : store_(std::move(store)),
      finder_(store_.manifest),
      placers_(store_.groups.size()),
      cached_(store_.groups.size()) {
  try {
    for (size_t group = 0; group < store_.groups.size(); ++group) CatchUp(group);
  } catch (const Error& error) {
    // A store that cannot be written to may still have all that a run needs.
    if (error.kind() == ErrorKind::kCancelled) throw;
  }
}

// Adopts a newer spare index. A later generation has other files, which only a repair can open.
void LiveStore::CatchUp(size_t group) {
  const std::string& name = store_.groups[group].name();
  const auto find_newer = [&](const GroupIndex& own) {
    std::optional<GroupIndex> spare = ReadNewestSpareIndex(store_, name);
    const bool is_newer = spare && spare->header().generation == own.header().generation &&
                          Supersedes(store_, *spare, own);
    return is_newer ? spare : std::nullopt;
  };
  const bool is_writable = std::ranges::any_of(store_.manifest.drives, &StoreDrive::is_writable);
  if (!is_writable || !find_newer(store_.groups[group].index)) return;
  // Another process may have been adding to both.
  const IndexLock lock(store_.folder);
  if (const std::optional<GroupIndex> newer = find_newer(*Refresh(group))) {
    io::ReplaceWholeFile(IndexPath(store_.folder, name), newer->file_bytes());
    Refresh(group);
  }
}

// A streamed, fully mirrored store promises no copy of any expert, and can lose any one drive.
bool LiveStore::IsMirroredCache() const {
  return store_.manifest.is_streamed && store_.manifest.copies == 1;
}

// A streamed store stays open for weeks, and follows its drives. A download needs the very ones
// with which it began.
std::optional<StoreDrive> LiveStore::FindDriveToWrite(size_t drive) const {
  const StoreDrive& opened = store_.manifest.drives[drive];
  std::optional<StoreDrive> found = finder_.Find(drive);
  if (!found || !found->is_writable() || (!opened.is_missing && !opened.is_writable())) return {};
  const bool is_same = found->folder == opened.folder && found->found_inode == opened.found_inode;
  return is_same || store_.manifest.is_streamed ? found : std::nullopt;
}

LiveStore::Targets LiveStore::FindTargets(size_t group) const {
  Targets targets;
  for (const io::FileTable::Entry& file : store_.groups[group].files) {
    std::optional<fs::path>& target = targets.emplace_back();
    // A reader may not have opened a lost file yet, so it must never get the only copy of anything.
    if (file.is_lost && !IsMirroredCache()) continue;
    const std::optional<StoreDrive> drive = FindDriveToWrite(file.drive);
    if (!drive) continue;
    const fs::path path = DataFolder(store_.manifest, *drive) / file.path.filename();
    const auto is_there = [path] {
      std::error_code ignored;
      return fs::is_regular_file(path, ignored);
    };
    if (io::CallWithDeadline(drive->folder, is_there).value_or(false)) target = path;
  }
  return targets;
}

void LiveStore::RequireTargets(size_t group, const Targets& targets) const {
  const std::vector<io::FileTable::Entry>& files = store_.groups[group].files;
  const bool has_any =
      std::ranges::any_of(targets, [](const auto& path) { return path.has_value(); });
  if (has_any && IsMirroredCache()) return;
  for (size_t file = 0; file < files.size(); ++file) {
    if (!targets[file] && !files[file].is_lost) FailOutOfReach(store_, files[file]);
  }
  if (!has_any) {
    Fail(ErrorKind::kNotFound, "no data file of {} is within reach; {}",
         store_.groups[group].name(), SuggestRepair(store_.folder));
  }
}

// Another store's items may lie where a stale index sees a gap, and it may need those that are
// dropped here.
void LiveStore::RequireSafeToChange(const GroupIndex& index, bool frees_room) const {
  for (size_t number = 0; number < store_.manifest.drives.size(); ++number) {
    const std::optional<StoreDrive> drive = FindDriveToWrite(number);
    if (!drive || !drive->keeps_spares()) continue;
    if (frees_room && drive->ownership == Ownership::kUnproven) {
      Fail(ErrorKind::kIo, "nothing is evicted, because {}",
           DescribeUnprovenDrive(store_.manifest, *drive));
    }
    const std::optional<GroupIndex> spare =
        ReadSpareIndex(store_.manifest, *drive, index.header().group);
    if (spare) RequireNotSuperseded(store_, *spare, index);
  }
}

LiveStore::Placer& LiveStore::PlacerFor(size_t group, const Targets& targets) {
  std::vector<size_t> files;
  std::vector<double> shares;
  for (size_t file = 0; file < targets.size(); ++file) {
    if (!targets[file]) continue;
    files.push_back(file);
    shares.push_back(store_.manifest.drives[store_.groups[group].files[file].drive].share);
  }
  std::optional<Placer>& placer = placers_[group];
  if (placer && placer->files == files) return *placer;
  return placer.emplace(
      Placer{std::move(files), Striper(std::move(shares), store_.manifest.copies)});
}

std::shared_ptr<const GroupIndex> LiveStore::Refresh(size_t group) {
  const IndexHeader& header = store_.groups[group].index.header();
  const fs::path path = IndexPath(store_.folder, header.group);
  const std::scoped_lock lock(mutex_);
  const io::BlockingCall call("read", path);
  std::error_code error;
  CachedIndex now = {nullptr, fs::file_size(path, error), fs::last_write_time(path, error)};
  CachedIndex& cached = cached_[group];
  if (cached.index && cached.file_bytes == now.file_bytes && cached.time == now.time)
    return cached.index;
  try {
    now.index = std::make_shared<GroupIndex>(ReadGroupIndex(path, store_.manifest, header.group));
  } catch (const Error& fault) {
    Fail(fault.kind(), "{}; {}", fault.what(), SuggestRepair(store_.folder));
  }
  if (now.index->header().generation != header.generation) {
    Fail(ErrorKind::kIo, "{} was rewritten after this process opened it; start it again",
         store_.folder.string());
  }
  cached = std::move(now);
  return cached.index;
}

Item LiveStore::At(ItemAddress address) const {
  const std::scoped_lock lock(mutex_);
  const std::shared_ptr<const GroupIndex>& index = cached_[address.group].index;
  return (index ? *index : store_.groups[address.group].index).At(address.item);
}

// The lock is not held while the drives are busy, so the room is reserved first.
void LiveStore::Add(size_t group, std::vector<PackedItem> batch, const RoomMaker& make_room) {
  const io::File pin = Pin(group);
  const Targets targets = FindTargets(group);
  RequireTargets(group, targets);
  Reserve(group, targets, batch, make_room);
  Write(group, batch);
  Confirm(group, batch);
}

void LiveStore::Reserve(size_t group, const Targets& targets, std::vector<PackedItem>& batch,
                        const RoomMaker& make_room) {
  const IndexLock lock(store_.folder);
  Placer& placer = PlacerFor(group, targets);
  const std::shared_ptr<const GroupIndex> index = Refresh(group);
  std::erase_if(batch,
                [&](const PackedItem& packed) { return index->At(packed.number).is_present(); });
  FreeSpace space(*index);
  std::vector<NumberedItem> reservations;
  uint64_t room_bytes = 0;
  for (PackedItem& packed : batch) {
    Item& item = packed.item;
    item.state = Item::State::kAbsent;
    // Reuse a reservation: its maker has crashed, or is writing the same bytes to the same places.
    if (Item recorded = index->At(packed.number);
        IsReservedFor(recorded, packed) && IsPlacedWithin(recorded, placer.files)) {
      item.stripes = std::move(recorded.stripes);
      continue;
    }
    item.stripes = placer.striper.PlaceItem(item, packed.payload.size());
    std::span<const std::byte> rest(packed.payload);
    for (Stripe& stripe : item.stripes) {
      stripe.checksum = io::Checksum(rest.first(stripe.bytes));
      rest = rest.subspan(stripe.bytes);
      for (io::FilePosition& place : stripe.places) {
        place.file = placer.files[place.file];
        place.offset = space.Take(place.file, stripe.bytes);
      }
    }
    room_bytes += item.room_bytes();
    reservations.push_back({packed.number, item});
  }
  if (make_room && room_bytes > 0) make_room(room_bytes, lock);
  Replace(group, reservations, lock);
}

void LiveStore::Write(size_t group, std::span<const PackedItem> batch) const {
  // The targets are found anew, since the wait for the lock may have been long.
  WritableFiles files(FindTargets(group));
  for (const PackedItem& packed : batch) {
    std::span<const std::byte> rest(packed.payload);
    for (const Stripe& stripe : packed.item.stripes) {
      for (const auto& [file, offset] : stripe.places) {
        const io::File* target = files.Open(file);
        if (target == nullptr) FailOutOfReach(store_, store_.groups[group].files[file]);
        target->Write(offset, rest.first(stripe.bytes));
      }
      rest = rest.subspan(stripe.bytes);
    }
  }
  files.Sync();
}

void LiveStore::Confirm(size_t group, std::span<const PackedItem> batch) {
  const IndexLock lock(store_.folder);
  const std::shared_ptr<const GroupIndex> index = Refresh(group);
  std::vector<NumberedItem> confirmed;
  for (const PackedItem& packed : batch) {
    Item item = index->At(packed.number);
    if (EncodeItemRecord(0, item) != EncodeItemRecord(0, packed.item)) continue;
    item.state = Item::State::kUnverified;
    confirmed.push_back({packed.number, std::move(item)});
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

  const FreeSpace space(*Refresh(group));
  WritableFiles files(FindTargets(group));
  for (const Stripe& stripe : stripes) {
    for (const io::FilePosition& place : stripe.places) {
      // Another item may name the same stripe.
      const io::File* file = space.IsFree(place, stripe.bytes) ? files.Open(place.file) : nullptr;
      if (file != nullptr) file->PunchHole(place.offset, RoundUp(stripe.bytes, io::kBlockBytes));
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
  if (is_bloated) {
    IndexHeader header = index.header();
    ++header.compactions;
    index = GroupIndex(header, index.Items());
  }

  // Room is reused only after the record that frees it is safe. Any other record that a power cut
  // takes only has its item fetched or hashed again.
  const bool frees_room = std::ranges::any_of(
      items, [](const NumberedItem& numbered) { return numbered.item.stripes.empty(); });
  RequireSafeToChange(*before, frees_room);
  const auto save = [&](const fs::path& path, bool must_last) {
    if (is_bloated) return io::ReplaceWholeFile(path, index.file_bytes());
    Extend(path, index.file_bytes(), before->file_bytes().size(), must_last);
  };
  const std::string& name = index.header().group;
  save(IndexPath(store_.folder, name), frees_room);
  for (size_t number = 0; number < store_.manifest.drives.size(); ++number) {
    const std::optional<StoreDrive> drive = FindDriveToWrite(number);
    if (drive && drive->keeps_spares()) save(SpareIndexPath(store_.manifest, *drive, name), false);
  }
  Refresh(group);
}

}  // namespace deltafin::store
