#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <memory>
#include <mutex>
#include <optional>
#include <span>
#include <vector>

#include "hub/remote_model.h"
#include "install/import/loose_files.h"
#include "io/files/file.h"
#include "io/files/file_stamp.h"
#include "store/layout/item.h"
#include "store/layout/manifest.h"

namespace deltafin::install {

// A quick test that a file is the original: by its size, and by any sample if it has no digest.
bool LooksLike(const io::File& file, const ModelFile& original);
// Whether the file has exactly these bytes at that offset.
bool Holds(const io::File& file, uint64_t offset, std::span<const std::byte> bytes);

// The checkpoint, the repository or the other engine's install that a stored model came from. Any
// file on this machine may be gone or changed by now. Any thread may call it.
class Source {
 public:
  Source(store::StoredModel model, std::filesystem::path store)
      : model_(std::move(model)),
        store_(std::move(store)),
        opened_(model_.files.size()),
        stamps_(model_.files.size()) {}

  std::filesystem::path PathOf(size_t file) const {
    return model_.source / model_.files[file].name;
  }
  // Throws unless the file is there and looks as it did.
  std::shared_ptr<const io::File> Open(size_t file);
  // Throws if a file that is open has been written to or replaced since it was opened.
  void RequireUnchanged();
  // Closes the file and any links to it, so that deleting it frees its space.
  void Close(size_t file);
  // Throws unless all of the item's files can be opened, or asked for.
  void Require(const store::Item& item);

  Bytes Read(const store::Item& item);
  // The payload of an item that was stored before. Throws unless its bytes are the same.
  Bytes Repack(const store::Item& item);

 private:
  const hub::RemoteModel& Remote();
  // The import's files, if they still hold the item.
  const LooseFiles* FindLoose(const store::Item& item);
  std::string NameOf(const store::Item& item);

  store::StoredModel model_;
  std::filesystem::path store_;
  std::once_flag listing_;
  std::optional<LooseFiles> loose_;
  std::mutex mutex_;
  std::optional<hub::RemoteModel> remote_;
  std::vector<std::shared_ptr<const io::File>> opened_;
  std::vector<io::FileStamp> stamps_;
};

// Makes `folder` the model's source. Throws if a quick test finds another model there. Shards may
// be missing.
void ChangeSource(store::StoredModel& model, const std::filesystem::path& folder);
[[noreturn]] void FailOnOtherModel(const ModelFile& file, const std::filesystem::path& folder);

}  // namespace deltafin::install
