#include "install/setup/file_check.h"

#include "base/error.h"
#include "format/checkpoint/digest.h"
#include "install/file_layout.h"
#include "install/setup/inventory.h"

namespace deltafin::install {

std::optional<store::ItemAddress> FindLender(store::LiveStore& store, const store::Item& borrowed) {
  for (const store::ItemAddress& address : FindEmbedding(store.opened())) {
    const store::Item part = store.Refresh(address.group)->At(address.item);
    if (part.first == borrowed.first && part.original_bytes() == borrowed.original_bytes() &&
        part.is_present()) {
      return address;
    }
  }
  return std::nullopt;
}

FileCheck CheckFile(store::LiveStore& store, size_t model, size_t file,
                    std::span<const store::ItemAddress> addresses,
                    const std::function<void(store::ItemAddress)>& await,
                    const std::function<void(size_t bytes)>& on_bytes) {
  std::map<size_t, io::File> pins;
  for (const store::ItemAddress& address : addresses) {
    if (pins.contains(address.group)) continue;
    pins.emplace(address.group, store.Pin(address.group));
    store.Refresh(address.group);
  }

  FileCheck check;
  FileDigest digest(store.opened().manifest.models[model].files[file]);
  std::optional<size_t> loaded;
  Bytes original;
  for (const FileSegment& segment : ListSegments(store.opened(), file, addresses)) {
    if (loaded != segment.owner) {
      const store::ItemAddress address = addresses[segment.owner];
      await(address);
      const store::NumberedItem owner = {address.item, store.At(address)};
      original = Bytes();
      if (owner.item.is_present()) {
        try {
          original = ReadOriginal(store.opened(), address.group, owner.item);
        } catch (const Error& error) {
          if (error.kind() != ErrorKind::kCorrupt) throw;
          return {FileCheck::Result::kUnreadable, {{address.group, {owner}}}};
        }
        check.items[address.group].push_back(owner);
      } else {
        const auto lender = owner.item.is_borrowed() ? FindLender(store, owner.item) : std::nullopt;
        if (!lender) return {FileCheck::Result::kIncomplete, {}, owner.item.is_borrowed()};
        original = ReadOriginal(store.opened(), lender->group, store.At(*lender));
        check.has_borrowed = true;
      }
      loaded = segment.owner;
    }
    digest.Add(std::span(original).subspan(segment.start, segment.extent.bytes));
    on_bytes(segment.extent.bytes);
  }
  for (const auto& [group, pin] : pins) store.opened().groups[group].DropPageCache();
  check.result = digest.Matches() ? FileCheck::Result::kMatch : FileCheck::Result::kMismatch;
  return check;
}

}  // namespace deltafin::install
