#include "install/group_writer.h"

#include <mutex>
#include <span>

#include "base/fail.h"
#include "format/store/drives.h"
#include "format/store/guard.h"
#include "format/store/striper.h"
#include "io/checksum.h"
#include "io/file.h"

namespace deltafin {
namespace {

namespace fs = std::filesystem;

// Data files that are removed unless they are kept.
class NewFiles {
 public:
  NewFiles() = default;
  NewFiles(const NewFiles&) = delete;
  NewFiles& operator=(const NewFiles&) = delete;
  ~NewFiles() {
    std::error_code ignored;
    for (const File& file : files_) fs::remove(file.path(), ignored);
  }

  void Create(const fs::path& path) { files_.push_back(File::Create(path)); }
  const File& operator[](size_t number) const { return files_[number]; }
  void Keep() { files_.clear(); }

 private:
  std::vector<File> files_;
};

void WriteStripes(Item& item, std::span<const std::byte> payload, const NewFiles& files) {
  for (Stripe& stripe : item.stripes) {
    const std::span<const std::byte> bytes = payload.first(stripe.bytes);
    stripe.checksum = Checksum(bytes);
    for (const FilePosition& place : stripe.places) files[place.file].Write(place.offset, bytes);
    payload = payload.subspan(stripe.bytes);
  }
}

void ReadBack(const Group& group, const Item& item) {
  Bytes bytes;
  for (const Stripe& stripe : item.stripes) {
    bytes.resize(stripe.bytes);
    for (const FilePosition& place : stripe.places) {
      if (group.ReadStripe(stripe, place, bytes)) continue;
      Fail(ErrorKind::kIo,
           "{} did not give back what was written at byte {}; check that drive and its cable, or "
           "leave it out",
           group.files[place.file].path.string(), place.offset);
    }
  }
}

}  // namespace

Group WriteGroup(const Store& store, const Group& group, const PayloadMaker& make_payload,
                 Crew& crew) {
  const Manifest& manifest = store.manifest;
  IndexHeader header = {manifest.id, group.name(), group.index.header().generation + 1,
                        manifest.Layout()};
  const std::string name = fmt::format("{}.{}.dat", header.group, header.generation);
  NewFiles files;
  std::vector<double> shares;
  for (const StoreDrive& drive : manifest.drives) {
    if (drive.is_retiring || (drive.share == 0 && manifest.copies == 0)) continue;
    RequireWritable(manifest, drive);
    files.Create(DataFolder(manifest, drive) / name);
    header.files.push_back({drive.id, name});
    shares.push_back(drive.share);
  }

  Striper striper(shares, manifest.copies);
  std::mutex striper_mutex;
  std::vector<Item> items = group.index.Items();
  crew.ForEach(items.size(), [&](size_t number) {
    Item& item = items[number];
    const Bytes payload = make_payload(item);
    {
      const std::scoped_lock lock(striper_mutex);
      item.stripes = striper.Place(payload.size(), item.largest_stripe_bytes());
    }
    WriteStripes(item, payload, files);
  });
  crew.ForEach(shares.size(), [&](size_t file) {
    files[file].Resize(striper.file_bytes(file));
    files[file].Sync();
    SyncFolder(files[file].path().parent_path());
  });

  Group written = store.OpenGroup(group.model, GroupIndex(header, items));
  written.ForgetPages();
  crew.ForEach(items.size(), [&](size_t number) { ReadBack(written, items[number]); });
  written.ForgetPages();
  RequireInPlace(store, written);
  files.Keep();
  return written;
}

}  // namespace deltafin
