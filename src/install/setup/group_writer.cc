#include "install/setup/group_writer.h"

#include <mutex>
#include <span>

#include "base/fail.h"
#include "io/checksum/checksum.h"
#include "io/files/file.h"
#include "store/drives/drives.h"
#include "store/drives/guard.h"
#include "store/striper.h"

namespace deltafin::install {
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
    for (const io::File& file : files_) fs::remove(file.path(), ignored);
  }

  void Create(const fs::path& path) { files_.push_back(io::File::Create(path)); }
  const io::File& operator[](size_t number) const { return files_[number]; }
  void Keep() { files_.clear(); }

 private:
  std::vector<io::File> files_;
};

void WriteStripes(store::Item& item, std::span<const std::byte> payload, const NewFiles& files) {
  for (store::Stripe& stripe : item.stripes) {
    const std::span<const std::byte> bytes = payload.first(stripe.bytes);
    stripe.checksum = io::Checksum(bytes);
    for (const io::FilePosition& place : stripe.places)
      files[place.file].Write(place.offset, bytes);
    payload = payload.subspan(stripe.bytes);
  }
}

void ReadBack(const store::Group& group, const store::Item& item) {
  Bytes bytes;
  for (const store::Stripe& stripe : item.stripes) {
    bytes.resize(stripe.bytes);
    for (const io::FilePosition& place : stripe.places) {
      if (group.ReadStripe(stripe, place, bytes)) continue;
      Fail(ErrorKind::kIo,
           "{} did not give back what was written at byte {}; check that drive and its cable, or "
           "leave it out",
           group.files[place.file].path.string(), place.offset);
    }
  }
}

}  // namespace

store::Group WriteGroup(const store::Store& store, const store::Group& group,
                        const PayloadMaker& make_payload, WorkerPool& workers) {
  const store::Manifest& manifest = store.manifest;
  store::IndexHeader header = {manifest.id, group.name(), group.index.header().generation + 1,
                               manifest.Layout()};
  header.codes_experts = store.WantsCoded(group);
  const std::string name = fmt::format("{}.{}.dat", header.group, header.generation);
  NewFiles files;
  std::vector<double> shares;
  for (const store::StoreDrive& drive : manifest.drives) {
    if (drive.is_retiring || (drive.share == 0 && manifest.copies == 0)) continue;
    store::RequireWritable(manifest, drive);
    files.Create(store::DataFolder(manifest, drive) / name);
    header.files.push_back({drive.id, name});
    shares.push_back(drive.share);
  }

  store::Striper striper(shares, manifest.copies);
  std::mutex striper_mutex;
  std::vector<store::Item> items = group.index.Items();
  workers.ForEach(items.size(), [&](size_t number) {
    store::Item& item = items[number];
    const Bytes payload = make_payload(item);
    {
      const std::scoped_lock lock(striper_mutex);
      item.stripes = striper.PlaceItem(item, payload.size());
    }
    WriteStripes(item, payload, files);
  });
  workers.ForEach(shares.size(), [&](size_t file) {
    files[file].Resize(striper.file_bytes(file));
    files[file].Sync();
    io::SyncFolder(files[file].path().parent_path());
  });

  store::Group written = store.OpenGroup(group.model, store::GroupIndex(header, items));
  written.DropPageCache();
  workers.ForEach(items.size(), [&](size_t number) { ReadBack(written, items[number]); });
  written.DropPageCache();
  store::RequireInPlace(store, written);
  files.Keep();
  return written;
}

}  // namespace deltafin::install
