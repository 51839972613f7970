#include "store/stored_files.h"

#include <algorithm>

#include "base/fail.h"
#include "store/drives/drives.h"

namespace deltafin::store {
namespace {

Group OpenFilesGroup(const Store& store, size_t model) {
  const std::string name = GroupName(store.manifest.models[model], "files");
  GroupIndex index = ReadGroupIndex(IndexPath(store.folder, name), store.manifest, name);
  for (const DataFile& file : index.header().files) {
    if (!store.manifest.FindDrive(file.drive_id))
      Fail(ErrorKind::kIo, "{} is being changed", store.folder.string());
  }
  return store.OpenGroup(model, std::move(index));
}

}  // namespace

StoredFiles::StoredFiles(Store store, size_t model)
    : store_(std::move(store)), group_(OpenFilesGroup(store_, model)) {
  for (size_t index = 0; index < group_.index.size(); ++index) {
    const Item item = group_.index.At(index);
    if (item.is_present() && item.form == Item::Form::kPlain && !item.is_borrowed()) AddRuns(item);
  }
}

void StoredFiles::AddRuns(const Item& item) {
  Run run = {stripes_.size()};
  stripes_.insert(stripes_.end(), item.stripes.begin(), item.stripes.end());
  for (const io::Extent& extent : item.source) {
    for (size_t done = 0; done < extent.bytes && run.stripe < stripes_.size(); done += run.bytes) {
      run.bytes = std::min(extent.bytes - done, stripes_[run.stripe].bytes - run.within);
      runs_.emplace(std::pair(extent.file, extent.offset + done), run);
      run.within += run.bytes;
      if (run.within == stripes_[run.stripe].bytes) run = {run.stripe + 1, 0, run.bytes};
    }
  }
}

void StoredFiles::Read(size_t file, uint64_t offset, std::span<std::byte> into) {
  while (!into.empty()) {
    const auto after = runs_.upper_bound({file, offset});
    const auto found = after == runs_.begin() ? runs_.end() : std::prev(after);
    if (found == runs_.end() || found->first.first != file ||
        offset >= found->first.second + found->second.bytes) {
      Fail(ErrorKind::kNotFound, "the store does not hold all of it; {}",
           SuggestCommand("setup", store_.folder));
    }
    const Run& run = found->second;
    if (held_stripe_ != run.stripe) {
      held_stripe_.reset();
      held_.resize(stripes_[run.stripe].bytes);
      if (!group_.ReadStripe(stripes_[run.stripe], held_)) {
        // A drive may have been away since its files were opened.
        FindDrives(store_.manifest);
        group_ = store_.OpenGroup(group_.model, group_.index);
        if (!group_.ReadStripe(stripes_[run.stripe], held_))
          store_.FailToRead(group_, stripes_[run.stripe]);
      }
      held_stripe_ = run.stripe;
    }
    const size_t skipped = offset - found->first.second;
    const size_t bytes = std::min(into.size(), run.bytes - skipped);
    std::copy_n(held_.begin() + run.within + skipped, bytes, into.begin());
    into = into.subspan(bytes);
    offset += bytes;
  }
}

}  // namespace deltafin::store
