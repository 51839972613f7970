#include "install/doctor/stripe_check.h"

#include <algorithm>
#include <memory>
#include <mutex>
#include <optional>
#include <span>

#include "base/fail.h"
#include "io/checksum/checksum.h"
#include "store/drives/guard.h"

namespace deltafin::install {
namespace {

class StripeChecker {
 public:
  StripeChecker(const store::Store& store, const store::Group& group, Source& source, bool repair)
      : store_(store),
        group_(group),
        source_(source),
        repair_(repair),
        damage_(group.files.size()),
        rewrites_(group.files.size()) {}

  // Any thread may call it.
  void Check(const store::Item& item, ByteProgress& progress) {
    if (!item.is_present()) return;
    Bytes bytes;
    Bytes from_source;
    size_t start = 0;
    for (const store::Stripe& stripe : item.stripes) {
      bytes.resize(stripe.bytes);
      for (const io::FilePosition& place : stripe.places) {
        progress.Add(stripe.bytes);
        if (group_.ReadStripe(stripe, place, bytes)) continue;
        std::string obstacle;
        try {
          if (!group_.ReadStripe(stripe, bytes)) TakeFromSource(item, start, from_source, bytes);
          if (repair_) Rewrite(stripe, place, bytes);
        } catch (const Error& error) {
          obstacle = error.what();
        }
        Note(place, obstacle);
      }
      start += stripe.bytes;
    }
  }

  std::vector<FileDamage> Finish() {
    for (size_t file = 0; file < rewrites_.size(); ++file) {
      try {
        if (!rewrites_[file].stripes.empty()) ReadBack(rewrites_[file]);
      } catch (const Error& error) {
        damage_[file].obstacle = error.what();
      }
    }
    return damage_;
  }

 private:
  struct Rewrites {
    std::unique_ptr<io::File> file;
    std::vector<store::Stripe> stripes;  // Each has only the place that was written.
  };

  // Without --repair, this only checks that the source is there.
  void TakeFromSource(const store::Item& item, size_t start, Bytes& payload,
                      std::span<std::byte> into) {
    try {
      // Each try at a hub that is out of reach takes seconds.
      if (const std::optional<Error> outage = FindOutage()) throw Error(*outage);
      source_.Require(item);
      if (!repair_) return;
      if (payload.empty()) payload = source_.Repack(item);
    } catch (const Error& error) {
      const std::scoped_lock lock(mutex_);
      if (error.kind() == ErrorKind::kNetwork) outage_ = error;
      Fail(error.kind(), "there is no good copy, and {}", error.what());
    }
    std::ranges::copy(std::span(payload).subspan(start, into.size()), into.begin());
  }

  std::optional<Error> FindOutage() {
    const std::scoped_lock lock(mutex_);
    return outage_;
  }

  void Rewrite(const store::Stripe& stripe, const io::FilePosition& place,
               std::span<const std::byte> bytes) {
    const io::FileTable::Entry& entry = group_.files[place.file];
    const store::StoreDrive& drive = store_.manifest.drives[entry.drive];
    if (drive.is_missing) return;
    store::RequireWritable(store_.manifest, drive);
    const std::scoped_lock lock(mutex_);
    Rewrites& rewrites = rewrites_[place.file];
    if (!rewrites.file)
      rewrites.file = std::make_unique<io::File>(io::File::OpenToUpdate(entry.path));
    rewrites.file->Write(place.offset, bytes);
    rewrites.stripes.push_back({stripe.bytes, stripe.checksum, {place}});
  }

  static void ReadBack(const Rewrites& rewrites) {
    const io::File& file = *rewrites.file;
    file.Resize(RoundUp(file.Size(), io::kBlockBytes));
    file.Sync();
    io::SyncFolder(file.path().parent_path());
    file.DropPageCache();
    Bytes bytes;
    for (const store::Stripe& stripe : rewrites.stripes) {
      bytes.resize(stripe.bytes);
      file.Read(stripe.places[0].offset, bytes);
      if (io::Checksum(bytes) == stripe.checksum) continue;
      Fail(ErrorKind::kIo,
           "the drive did not keep what was written; run setup with a --drive for each of the "
           "others");
    }
  }

  void Note(const io::FilePosition& place, const std::string& obstacle) {
    const std::scoped_lock lock(mutex_);
    FileDamage& damage = damage_[place.file];
    ++damage.stripes;
    damage.first_offset = std::min(damage.first_offset, place.offset);
    if (damage.obstacle.empty()) damage.obstacle = obstacle;
  }

  const store::Store& store_;
  const store::Group& group_;
  Source& source_;
  bool repair_;
  std::mutex mutex_;
  std::optional<Error> outage_;
  std::vector<FileDamage> damage_;
  std::vector<Rewrites> rewrites_;
};

}  // namespace

std::vector<FileDamage> CheckStripes(const store::Store& store, const store::Group& group,
                                     Source& source, bool repair, WorkerPool& workers,
                                     ByteProgress& progress) {
  StripeChecker checker(store, group, source, repair);
  group.DropPageCache();
  workers.ForEach(group.index.size(),
                  [&](size_t number) { checker.Check(group.index.At(number), progress); });
  group.DropPageCache();
  return checker.Finish();
}

}  // namespace deltafin::install
