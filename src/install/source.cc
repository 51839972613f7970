#include "install/source.h"

#include <cstring>

#include "base/console.h"
#include "base/fail.h"
#include "install/import/folders.h"
#include "install/import/import_check.h"
#include "io/checksum/checksum.h"
#include "open/weights_mark.h"

namespace deltafin::install {

namespace fs = std::filesystem;

bool LooksLike(const io::File& file, const ModelFile& original) {
  return file.Size() == original.bytes &&
         (!original.digest.empty() || original.sample == 0 || SampleFile(file) == original.sample);
}

bool Holds(const io::File& file, uint64_t offset, std::span<const std::byte> bytes) {
  Bytes held(bytes.size());
  file.Read(offset, held);
  return bytes.empty() || std::memcmp(held.data(), bytes.data(), bytes.size()) == 0;
}

std::shared_ptr<const io::File> Source::Open(size_t file) {
  const std::scoped_lock lock(mutex_);
  if (opened_.at(file)) return opened_[file];
  const fs::path path = PathOf(file);
  if (std::error_code error; !fs::exists(path, error) && !error) {
    Fail(ErrorKind::kNotFound, "the source {} is gone; give --from a folder that has it",
         path.string());
  }
  stamps_[file] = io::FileStamp::OfSettled(path);
  auto opened = std::make_shared<const io::File>(io::File::OpenToRead(path));
  if (!LooksLike(*opened, model_.files[file])) {
    Fail(ErrorKind::kCorrupt,
         "the source {} has changed since the store was begun; give --from a folder that has the "
         "original",
         path.string());
  }
  opened_[file] = opened;
  return opened;
}

void Source::RequireUnchanged() {
  const std::scoped_lock lock(mutex_);
  for (size_t file = 0; file < opened_.size(); ++file) {
    if (!opened_[file] || io::FileStamp::Of(PathOf(file)) == stamps_[file]) continue;
    Fail(ErrorKind::kIo,
         "the source {} changed or went away while it was copied; see that it is there, and that "
         "nothing writes to it",
         PathOf(file).string());
  }
}

void Source::Close(size_t file) {
  const std::scoped_lock lock(mutex_);
  const io::FileStamp stamp = io::FileStamp::Of(PathOf(file));
  for (size_t other = 0; other < opened_.size(); ++other) {
    if (other == file || stamps_[other] == stamp) opened_[other].reset();
  }
}

const LooseFiles* Source::FindLoose(const store::Item& item) {
  if (!model_.imported) return nullptr;
  std::call_once(listing_, [&] {
    const std::optional<fs::path> root = FindUpstreamRoot(model_.imported->folders);
    try {
      loose_.emplace(model_, LoadConfig(root ? *root / "k3-meta" : store_ / model_.name));
    } catch (const Error& error) {
      Notice(fmt::format("the imported files are not used: {}", error.what()));
    }
  });
  if (loose_ && loose_->Covers(item)) return &*loose_;
  if (model_.hub || !model_.source.empty()) return nullptr;
  Fail(ErrorKind::kNotFound,
       "the file that {} was imported from is gone; give --from the folders that have it",
       loose_ ? loose_->NameOf(item, 0) : "it");
}

std::string Source::NameOf(const store::Item& item) {
  if (model_.hub) return Remote().NameOf(item.source[0].file);
  const LooseFiles* loose = FindLoose(item);
  return loose != nullptr ? loose->NameOf(item, 0) : PathOf(item.source[0].file).string();
}

void Source::Require(const store::Item& item) {
  if (FindLoose(item) != nullptr) return;
  for (const io::Extent& extent : item.source) {
    if (!model_.hub) {
      Open(extent.file);
    } else if (!Remote().IsWithinReach(extent.file)) {
      Fail(ErrorKind::kNetwork, "HF_HUB_OFFLINE keeps {} from being fetched; unset it",
           Remote().NameOf(extent.file));
    }
  }
}

const hub::RemoteModel& Source::Remote() {
  const std::scoped_lock lock(mutex_);
  return remote_ ? *remote_ : remote_.emplace(std::make_shared<hub::HubClient>(), model_);
}

Bytes Source::Read(const store::Item& item) {
  if (const LooseFiles* loose = FindLoose(item)) {
    Bytes original;
    for (const size_t copy : loose->ListCopies(item)) {
      original = TryToRead(*loose, item, copy);
      if (io::Checksum(original) == item.checksum) return original;
    }
    original.resize(item.original_bytes());
    if (!model_.hub && model_.source.empty()) return original;
  }
  if (model_.hub) return Remote().ReadUntilRepeated(item.source, {item.checksum}, {});
  Bytes original(item.original_bytes());
  std::span<std::byte> rest(original);
  for (const io::Extent& extent : item.source) {
    Open(extent.file)->Read(extent.offset, rest.first(extent.bytes));
    rest = rest.subspan(extent.bytes);
  }
  return original;
}

Bytes Source::Repack(const store::Item& item) {
  store::Item packed = item;
  Bytes payload = store::PackItem(packed, Read(item));
  if (packed.checksum != item.checksum || packed.coded_bytes != item.coded_bytes ||
      payload.size() != item.payload_bytes()) {
    Fail(ErrorKind::kCorrupt,
         "the source {} differs from what was stored; give --from a folder that has the original",
         NameOf(item));
  }
  return payload;
}

void ChangeSource(store::StoredModel& model, const fs::path& folder) {
  for (const ModelFile& file : model.files) {
    const fs::path path = folder / file.name;
    const bool is_config = file.name == "config.json";
    if (!is_config && !(file.is_shard && fs::exists(path))) continue;
    if (!LooksLike(io::File::OpenToRead(path), file) ||
        (is_config && io::Checksum(io::ReadWholeFile(path, file.bytes)) != file.copy_checksum)) {
      FailOnOtherModel(file, folder);
    }
  }
  model.source = store::ResolveFolder(folder);
}

void FailOnOtherModel(const ModelFile& file, const fs::path& folder) {
  Fail(ErrorKind::kUsage,
       "the store holds another model: its {} is not the one in {}; give --from the checkpoint "
       "that it was made from, or --model a new folder",
       file.name, folder.string());
}

}  // namespace deltafin::install
