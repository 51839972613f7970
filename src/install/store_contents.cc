#include "install/census.h"

#include <algorithm>

#include "base/sizes.h"
#include "io/disk.h"

namespace deltafin {
namespace {

Census::Part& PartOf(Census& census, const Item& item) {
  if (item.kind == Item::Kind::kExpert) return census.experts;
  return item.kind == Item::Kind::kOther || item.is_read_by_rows() ? census.rest : census.spine;
}

void Count(const Group& group, const Item& item, Census& census) {
  if (item.kind == Item::Kind::kExpert) {
    census.absent_experts += item.state == Item::State::kAbsent ? 1 : 0;
    census.unverified_experts += item.state == Item::State::kUnverified ? 1 : 0;
  }
  if (!item.is_present()) return;
  if (item.state == Item::State::kUnverified) census.unverified_bytes += item.original_bytes();
  Census::Part& part = PartOf(census, item);
  part.original_bytes += item.original_bytes();
  part.stored_bytes += item.payload_bytes();
  for (const Stripe& stripe : item.stripes) {
    for (const FilePosition& place : stripe.places) {
      census.stripe_bytes += stripe.bytes;
      census.drive_bytes[group.files[place.file].drive] += RoundUp(stripe.bytes, kBlockBytes);
    }
  }
}

// A streamed store fetches onto the drives that answer, and promises no copies.
bool LacksCopies(const Store& store, const Group& group) {
  if (store.manifest.is_streamed || store.manifest.copies < 1) return false;
  const auto is_short = [&](const Stripe& stripe) {
    return stripe.places.size() < group.files.size();
  };
  return std::ranges::any_of(group.index.Items(), [&](const Item& item) {
    return item.is_present() && std::ranges::any_of(item.stripes, is_short);
  });
}

// One that is stored lacks items if the share has grown, or a shard was damaged.
bool IsFilled(const Store& store, const Group& group) {
  if (!group.is_stored()) return false;
  if (store.manifest.models[group.model].hub) return !LacksCopies(store, group);
  return std::ranges::none_of(group.index.Items(), [&](const Item& item) {
    return IsCopiedFromSource(store, group, item);
  });
}

}  // namespace

Census TakeCensus(const Store& store) {
  Census census = {.drive_bytes = std::vector<uint64_t>(store.manifest.drives.size())};
  for (const Group& group : store.groups) {
    if (NeedsWriting(store, group)) {
      ++(IsFilled(store, group) ? census.misplaced_groups : census.unstored_groups);
    }
    for (const Item& item : group.index.Items()) {
      if (!item.is_present() && !store.IsInShare(group, item)) continue;
      Count(group, item, census);
      if (IsOwed(store, group, item)) census.owed_bytes += item.original_bytes();
    }
  }
  return census;
}

bool NeedsWriting(const Store& store, const Group& group) {
  return group.index.header().layout != store.manifest.Layout() || !IsFilled(store, group);
}

bool IsCopiedFromSource(const Store& store, const Group& group, const Item& item) {
  const StoredModel& model = store.manifest.models[group.model];
  const auto is_damaged = [&](const Extent& extent) {
    return model.files.at(extent.file).is_damaged;
  };
  return !model.hub && (!item.is_present() || std::ranges::any_of(item.source, is_damaged)) &&
         store.IsInShare(group, item);
}

bool IsOwed(const Store& store, const Group& group, const Item& item) {
  return store.manifest.models[group.model].hub && !item.is_present() && !item.is_borrowed() &&
         store.IsInShare(group, item) &&
         (item.kind != Item::Kind::kExpert || !store.manifest.is_streamed);
}

}  // namespace deltafin
