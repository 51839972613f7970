#include "install/doctor/repair.h"

#include "base/fail.h"
#include "install/doctor/stripe_check.h"
#include "install/records.h"
#include "io/checksum/checksum.h"
#include "store/drives/guard.h"

namespace deltafin::install {
namespace {

template <typename FromStore, typename FromSource>
auto TryBoth(const FromStore& from_store, const FromSource& from_source) {
  try {
    return from_store();
  } catch (const Error& store_error) {
    try {
      return from_source();
    } catch (const Error& source_error) {
      Fail(store_error.kind(), "{}\nThe source cannot stand in, because {}", store_error.what(),
           source_error.what());
    }
  }
}

}  // namespace

void RequireRecoverable(const store::Store& store, const store::Group& group,
                        const store::Item& item, Source& source) {
  if (!item.is_present()) return;
  TryBoth([&] { store.RequireWithinReach(group, item.stripes); }, [&] { source.Require(item); });
}

Bytes RecoverPayload(const store::Store& store, const store::Group& group, const store::Item& item,
                     Source& source) {
  return TryBoth([&] { return store.ReadPayload(group, item); },
                 [&] { return source.Repack(item); });
}

std::string ReadStoredFile(const store::Store& store, size_t model, size_t file) {
  for (const store::Group& group : store.groups) {
    if (group.model != model) continue;
    for (const store::Item& item : group.index.Items()) {
      if (!item.is_present() || item.source.size() != 1 || item.source[0].file != file) continue;
      const Bytes bytes = store::RestoreItem(item, store.ReadPayload(group, item));
      return {reinterpret_cast<const char*>(bytes.data()), bytes.size()};
    }
  }
  const store::StoredModel& stored = store.manifest.models[model];
  const ModelFile& wanted = stored.files[file];
  if (wanted.bytes == 0) return "";
  const store::Item whole = {.source = {{file, 0, wanted.bytes}},
                             .checksum = wanted.copy_checksum.value_or(0)};
  const Bytes bytes = Source(stored, store.folder).Read(whole);
  if (io::Checksum(bytes) != whole.checksum) FailOnOtherModel(wanted, stored.source);
  return {reinterpret_cast<const char*>(bytes.data()), bytes.size()};
}

void SavePlainCopy(const store::Store& store, const store::StoredModel& model,
                   const ModelFile& file, std::string bytes) {
  store::MakeFolderInStore(store.folder, store.folder / model.name);
  Record{store.folder / model.name / file.name, std::move(bytes)}.Save();
}

void RepairPlainCopies(const store::Store& store) {
  for (size_t model = 0; model < store.manifest.models.size(); ++model) {
    const store::StoredModel& stored = store.manifest.models[model];
    for (size_t number = 0; number < stored.files.size(); ++number) {
      const ModelFile& file = stored.files[number];
      if (!file.copy_checksum || store::IsCopySound(store.folder, stored, file)) continue;
      SavePlainCopy(store, stored, file, ReadStoredFile(store, model, number));
    }
  }
}

void RepairLostFiles(const store::Store& store, store::Group& group, Source& source,
                     WorkerPool& workers) {
  const std::optional<std::filesystem::path> lost = store::FindLostFile(group);
  if (!lost) return;
  Notice(fmt::format("mending {}, which is missing or cut short", lost->string()));
  uint64_t bytes = 0;
  for (const store::Item& item : group.index.Items())
    bytes += item.is_present() ? item.room_bytes() : 0;
  ByteProgress progress(fmt::format("Mending {}", group.name()), bytes);
  const std::vector<FileDamage> damage =
      CheckStripes(store, group, source, true, workers, progress);
  for (size_t number = 0; number < damage.size(); ++number) {
    const io::FileTable::Entry& file = group.files[number];
    if (!damage[number].obstacle.empty()) {
      Fail(ErrorKind::kCorrupt, "{} cannot be mended: {}", file.path.string(),
           damage[number].obstacle);
    }
    store::RequireWritable(store.manifest, store.manifest.drives[file.drive]);
    io::File::OpenToUpdate(file.path);  // Creates a file that has no stripes to repair.
  }
  group = store.OpenGroup(group.model, std::move(group.index));
}

}  // namespace deltafin::install
