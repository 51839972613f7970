#include "install/setup/space_plan.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <optional>

#include "base/fail.h"
#include "install/store_contents.h"
#include "io/files/mounts.h"
#include "store/drives/placement.h"
#include "tensor/scale_packing.h"

namespace deltafin::install {
namespace {

// Shares are kept to the digits that the layout's checksum covers.
constexpr double kShareSteps = 1e6;

bool IsPlacedAlike(const store::Manifest& manifest, const store::Manifest& before) {
  double shares = 0;
  for (const store::StoreDrive& drive : manifest.drives) {
    const std::optional<size_t> old = before.FindDrive(drive.id);
    if (!old || before.drives[*old].gb_s != drive.gb_s) return false;
    shares += drive.share;
  }
  return manifest.Layout() == before.Layout() &&
         (manifest.copies == 1 || std::abs(shares - 1) < 1e-3);
}

// The mean number of copies of each byte on the drives.
double CountCopies(const store::Manifest& manifest) {
  const auto drives = std::ranges::count(manifest.drives, false, &store::StoreDrive::is_retiring);
  return 1 + manifest.copies * static_cast<double>(drives - 1);
}

// The space to set aside for a streamed store's absent experts, without their copies.
uint64_t CountRoomToStream(const store::Store& store) {
  uint64_t held = 0;
  uint64_t absent = 0;
  for (const store::Group& group : store.groups) {
    for (const store::Item& item : group.index.Items()) {
      if (item.kind == store::Item::Kind::kExpert && store.IsInShare(group, item))
        (item.is_present() ? held : absent) += PlannedRoom(store, group, item);
    }
  }
  const uint64_t cap = store.manifest.cap_bytes.value_or(LeastCapBytes(store));
  const auto allowed =
      static_cast<uint64_t>(static_cast<double>(cap) / CountCopies(store.manifest));
  return std::min(absent, allowed - std::min(allowed, held));
}

class SpacePlanner {
 public:
  SpacePlanner(store::Store& store, const LocalSupply& supply)
      : store_(store),
        drives_(store.manifest.drives),
        steps_(store.groups.size()),
        is_import_(supply.is_imported) {
    uint64_t imported_expert_bytes = 0;
    for (const store::StoreDrive& drive : drives_) {
      spaces_.push_back(store::QueryDriveSpace(drive.folder, drive.gb_s.value_or(1)));
    }
    for (size_t number = 0; number < steps_.size(); ++number) {
      const store::Group& group = store.groups[number];
      for (store::ItemAddress address = {number}; address.item < group.index.size();
           ++address.item) {
        const store::Item item = group.index.At(address.item);
        const size_t room = PlannedRoom(store, group, item);
        if (item.is_present() || IsCopiedFromSource(store, group, item)) {
          steps_[number].bytes += room;
        } else if (is_import_ && supply.is_imported(address)) {
          steps_[number].imported_bytes += room;
          if (item.kind == store::Item::Kind::kExpert) imported_expert_bytes += room;
        } else if (NeedsDownload(store, group, item)) {
          fetched_bytes_ += room;
        }
      }
      total_bytes_ += steps_[number].bytes + steps_[number].imported_bytes;
      for (const io::FileTable::Entry& file : group.files) {
        if (!file.is_lost && drives_[file.drive].ownership == store::Ownership::kOwn)
          steps_[number].old[spaces_[file.drive].file_system] += file.opened->AllocatedBytes();
      }
    }
    if (store.manifest.is_streamed)
      streamed_bytes_ =
          std::max(CountRoomToStream(store), imported_expert_bytes) - imported_expert_bytes;
    total_bytes_ += fetched_bytes_ + streamed_bytes_;
    for (const ShardRelease& release : supply.releases) {
      steps_[release.after_group].released[store::QueryDriveSpace(release.data, 0).file_system] +=
          release.freed_bytes;
    }
  }

  // A full drive cannot be re-placed, because a group is written before its old files go. So each
  // keeps room for one more, unless that is what stops the store from fitting.
  void Share() {
    try {
      ShareLeaving(std::ranges::max(steps_, {}, &Step::final_bytes).final_bytes());
    } catch (const Error&) {
      ShareLeaving(0);
    }
  }

  // Simulates the writing, group by group.
  std::optional<Error> FindShortage() const {
    for (const store::DriveSpace& space : spaces_) {
      int64_t growth = 0;
      int64_t peak = 0;
      for (size_t number = 0; number < steps_.size(); ++number) {
        const Step& step = steps_[number];
        if (NeedsWriting(store_, store_.groups[number])) {
          growth += PartOn(space.file_system, step.bytes);
          peak = std::max(peak, growth);
          growth -= Find(step.old, space.file_system);
        }
        if (!is_import_) growth -= Find(step.released, space.file_system);
      }
      growth += PartOn(space.file_system, fetched_bytes_);
      for (const Step& step : steps_) {
        growth += PartOn(space.file_system, step.imported_bytes);
        peak = std::max(peak, growth);
        if (is_import_) growth -= Find(step.released, space.file_system);
      }
      peak = std::max<int64_t>(peak, growth + PartOn(space.file_system, streamed_bytes_));
      if (static_cast<uint64_t>(peak) <= space.room_bytes) continue;
      return Error(
          ErrorKind::kIo,
          fmt::format("{} needs {} free while the store is written, and has {}; free some "
                      "space, or add a --drive",
                      space.folder.string(), FormatBytes(peak), FormatBytes(space.room_bytes)));
    }
    return std::nullopt;
  }

  std::vector<uint64_t> FinalBytes() const {
    std::vector<uint64_t> bytes(drives_.size());
    for (size_t i = 0; i < bytes.size(); ++i) bytes[i] = PartOf(drives_[i], total_bytes_);
    return bytes;
  }

 private:
  using ByFileSystem = std::map<uint64_t, uint64_t>;

  // Writing one group.
  struct Step {
    uint64_t bytes = 0;  // Without copies.
    uint64_t imported_bytes = 0;
    ByFileSystem old;
    ByFileSystem released;

    uint64_t final_bytes() const { return bytes + imported_bytes; }
  };

  static uint64_t Find(const ByFileSystem& bytes, uint64_t file_system) {
    return bytes.contains(file_system) ? bytes.at(file_system) : 0;
  }

  uint64_t PartOf(const store::StoreDrive& drive, uint64_t bytes) const {
    return static_cast<uint64_t>(store_.manifest.PartOn(drive) * static_cast<double>(bytes));
  }

  uint64_t PartOn(uint64_t file_system, uint64_t bytes) const {
    uint64_t part = 0;
    for (size_t i = 0; i < drives_.size(); ++i) {
      if (spaces_[i].file_system == file_system) part += PartOf(drives_[i], bytes);
    }
    return part;
  }

  // The drives that stay come first.
  void ShareLeaving(uint64_t headroom_bytes) {
    std::vector<store::DriveSpace> spaces;
    for (size_t i = 0; i < drives_.size() && !drives_[i].is_retiring; ++i) {
      store::DriveSpace& space = spaces.emplace_back(spaces_[i]);
      for (const Step& step : steps_) {
        space.room_bytes += Find(step.old, space.file_system);
        space.room_bytes += Find(step.released, space.file_system);
      }
      space.room_bytes -= std::min(space.room_bytes, headroom_bytes);
    }
    const std::vector<store::DriveShare> shares =
        store::ShareAmongDrives(spaces, total_bytes_, store_.manifest.copies);
    for (size_t i = 0; i < shares.size(); ++i) {
      drives_[i].share = std::floor(shares[i].share * kShareSteps + 1e-3) / kShareSteps;
    }
  }

  store::Store& store_;
  std::vector<store::StoreDrive>& drives_;
  std::vector<store::DriveSpace> spaces_;
  std::vector<Step> steps_;
  bool is_import_;
  uint64_t fetched_bytes_ = 0;  // Downloads come after all groups are written.
  uint64_t streamed_bytes_ = 0;
  uint64_t total_bytes_ = 0;
};

}  // namespace

std::vector<uint64_t> PlanSpace(store::Store& store, const store::Manifest& before,
                                const LocalSupply& supply) {
  SpacePlanner planner(store, supply);
  if (!IsPlacedAlike(store.manifest, before) || planner.FindShortage()) {
    planner.Share();
    if (const std::optional<Error> shortage = planner.FindShortage()) throw Error(*shortage);
  }
  return planner.FinalBytes();
}

void RequireRoomToReplace(const store::Store& store, const store::Group& group) {
  uint64_t bytes = 0;
  for (const store::Item& item : group.index.Items())
    bytes += item.is_present() ? PlannedRoom(store, group, item) : 0;
  std::map<uint64_t, uint64_t> needed;
  for (const store::StoreDrive& drive : store.manifest.drives) {
    if (drive.is_retiring) continue;
    uint64_t& sum = needed[store::QueryDriveSpace(drive.folder, 0).file_system];
    sum += static_cast<uint64_t>(store.manifest.PartOn(drive) * static_cast<double>(bytes));
    const uint64_t free = io::QuerySpace(drive.folder).available;
    if (sum <= free) continue;
    Fail(ErrorKind::kIo,
         "{} needs {} free to write {} again, and has {}. A running model keeps the space of the "
         "files that were replaced; restart it, or free some space",
         drive.folder.string(), FormatBytes(sum), group.name(), FormatBytes(free));
  }
}

uint64_t LargestRoom(const store::Manifest& manifest, const store::Item& item) {
  // A coded expert's signs begin on a block of their own.
  const size_t bytes = RoundUp(item.original_bytes() + kMostScaleGrowthBytes, io::kBlockBytes) +
                       (manifest.codes_experts ? io::kBlockBytes : 0);
  return static_cast<uint64_t>(std::ceil(static_cast<double>(bytes) * CountCopies(manifest)));
}

uint64_t LeastCapBytes(const store::Store& store) {
  uint64_t largest = 0;
  for (const store::Group& group : store.groups) {
    uint64_t bytes = 0;
    for (const store::Item& item : group.index.Items()) {
      if (item.kind == store::Item::Kind::kExpert && store.IsInShare(group, item))
        bytes += LargestRoom(store.manifest, item);
    }
    largest = std::max(largest, bytes);
  }
  return 2 * largest;
}

}  // namespace deltafin::install
