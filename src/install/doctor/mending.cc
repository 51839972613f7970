#include "install/mending.h"

#include <algorithm>

#include "base/fail.h"
#include "format/store/guard.h"
#include "install/records.h"
#include "install/stripe_check.h"
#include "io/checksum.h"

namespace deltafin {

std::string ReadStoredFile(const Store& store, size_t model, size_t file) {
  for (const Group& group : store.groups) {
    if (group.model != model) continue;
    for (const Item& item : group.index.Items()) {
      if (!item.is_present() || item.source.size() != 1 || item.source[0].file != file) continue;
      const Bytes bytes = RestoreItem(item, store.ReadPayload(group, item));
      return {reinterpret_cast<const char*>(bytes.data()), bytes.size()};
    }
  }
  const StoredModel& stored = store.manifest.models[model];
  const ModelFile& wanted = stored.files[file];
  if (wanted.bytes == 0) return "";
  const Item whole = {.source = {{file, 0, wanted.bytes}},
                      .checksum = wanted.copy_checksum.value_or(0)};
  const Bytes bytes = Source(stored).Read(whole);
  if (Checksum(bytes) != whole.checksum) FailOnOtherModel(wanted, stored.source);
  return {reinterpret_cast<const char*>(bytes.data()), bytes.size()};
}

void SavePlainCopy(const Store& store, const StoredModel& model, const ModelFile& file,
                   std::string bytes) {
  MakeFolderInStore(store.folder, store.folder / model.name);
  Record{store.folder / model.name / file.name, std::move(bytes)}.Save();
}

void MendPlainCopies(const Store& store) {
  for (size_t model = 0; model < store.manifest.models.size(); ++model) {
    const StoredModel& stored = store.manifest.models[model];
    for (size_t number = 0; number < stored.files.size(); ++number) {
      const ModelFile& file = stored.files[number];
      if (!file.copy_checksum || IsCopySound(store.folder, stored, file)) continue;
      SavePlainCopy(store, stored, file, ReadStoredFile(store, model, number));
    }
  }
}

void MendLostFiles(const Store& store, Group& group, Source& source, Crew& crew) {
  const std::optional<std::filesystem::path> lost = FindLostFile(group);
  if (!lost) return;
  Notice(fmt::format("mending {}, which is missing or cut short", lost->string()));
  uint64_t bytes = 0;
  for (const Item& item : group.index.Items()) bytes += item.is_present() ? item.room_bytes() : 0;
  Meter meter(fmt::format("Mending {}", group.name()), bytes);
  const std::vector<FileDamage> damage = CheckStripes(store, group, source, true, crew, meter);
  for (size_t number = 0; number < damage.size(); ++number) {
    const FileTable::Entry& file = group.files[number];
    if (!damage[number].obstacle.empty()) {
      Fail(ErrorKind::kCorrupt, "{} cannot be mended: {}", file.path.string(),
           damage[number].obstacle);
    }
    RequireWritable(store.manifest, store.manifest.drives[file.drive]);
    File::OpenToUpdate(file.path);  // One that has no stripes yet is not made by mending them.
  }
  group = store.OpenGroup(group.model, std::move(group.index));
}

}  // namespace deltafin
