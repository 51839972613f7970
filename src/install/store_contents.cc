#include "install/store_contents.h"

#include <algorithm>

#include "base/sizes.h"
#include "io/disk/disk.h"

namespace deltafin::install {
namespace {

StoreContents::Part& PartOf(StoreContents& contents, const store::Item& item) {
  if (item.kind == store::Item::Kind::kExpert) return contents.experts;
  return item.kind == store::Item::Kind::kOther || item.is_read_by_rows() ? contents.rest
                                                                          : contents.spine;
}

void Count(const store::Group& group, const store::Item& item, StoreContents& contents) {
  if (item.kind == store::Item::Kind::kExpert) {
    contents.absent_experts += item.state == store::Item::State::kAbsent ? 1 : 0;
    contents.unverified_experts += item.state == store::Item::State::kUnverified ? 1 : 0;
  }
  if (!item.is_present()) return;
  if (item.state == store::Item::State::kUnverified)
    contents.unverified_bytes += item.original_bytes();
  StoreContents::Part& part = PartOf(contents, item);
  part.original_bytes += item.original_bytes();
  part.stored_bytes += item.payload_bytes();
  if (item.form == store::Item::Form::kCoded) {
    ++contents.coded_experts;
    part.stored_bytes -= item.signs_offset() - item.coded_bytes;
    contents.sign_bytes += item.payload_bytes() - item.signs_offset();
  } else if (item.is_mxfp4_expert() && group.index.header().codes_experts) {
    ++contents.unshrunk_experts;
  }
  for (const store::Stripe& stripe : item.stripes) {
    for (const io::FilePosition& place : stripe.places) {
      contents.stripe_bytes += stripe.bytes;
      contents.drive_bytes[group.files[place.file].drive] += RoundUp(stripe.bytes, io::kBlockBytes);
    }
  }
}

// A streamed store fetches onto the drives that answer, and promises no copies.
bool LacksCopies(const store::Store& store, const store::Group& group) {
  if (store.manifest.is_streamed || store.manifest.copies < 1) return false;
  const auto is_short = [&](const store::Stripe& stripe) {
    return stripe.places.size() < group.files.size();
  };
  return std::ranges::any_of(group.index.Items(), [&](const store::Item& item) {
    return item.is_present() && std::ranges::any_of(item.stripes, is_short);
  });
}

// Even a stored group lacks items if the share has grown, or a shard was damaged.
bool IsFilled(const store::Store& store, const store::Group& group) {
  if (!group.is_stored()) return false;
  if (store.manifest.models[group.model].is_filled_by_item()) return !LacksCopies(store, group);
  return std::ranges::none_of(group.index.Items(), [&](const store::Item& item) {
    return IsCopiedFromSource(store, group, item);
  });
}

bool IsMisplaced(const store::Store& store, const store::Group& group) {
  return group.index.header().layout != store.manifest.Layout();
}

bool NeedsRecoding(const store::Store& store, const store::Group& group) {
  return group.index.header().codes_experts != store.WantsCoded(group);
}

}  // namespace

StoreContents CountContents(const store::Store& store) {
  StoreContents contents = {.drive_bytes = std::vector<uint64_t>(store.manifest.drives.size())};
  for (const store::Group& group : store.groups) {
    if (IsFilled(store, group)) {
      contents.misplaced_groups += IsMisplaced(store, group) ? 1 : 0;
      contents.groups_to_recode += NeedsRecoding(store, group) ? 1 : 0;
    } else {
      ++contents.unstored_groups;
    }
    for (const store::Item& item : group.index.Items()) {
      if (!item.is_present() && !store.IsInShare(group, item)) continue;
      Count(group, item, contents);
      if (NeedsDownload(store, group, item)) contents.bytes_to_download += item.original_bytes();
    }
  }
  return contents;
}

bool NeedsWriting(const store::Store& store, const store::Group& group) {
  return IsMisplaced(store, group) || NeedsRecoding(store, group) || !IsFilled(store, group);
}

store::Item::Form WantedForm(const store::Store& store, const store::Group& group,
                             const store::Item& item) {
  if (!item.is_mxfp4_expert() || group.model != store.main_model()) return item.form;
  const bool codes = store.manifest.codes_experts;
  if (group.index.header().codes_experts == codes) return item.form;
  return codes ? store::Item::Form::kCoded : store::Item::Form::kPackedScales;
}

size_t PlannedRoom(const store::Store& store, const store::Group& group, store::Item item) {
  if (const store::Item::Form form = WantedForm(store, group, item); form != item.form) {
    item.form = form;
    item.state = store::Item::State::kAbsent;  // Its size in that form can only be estimated.
  }
  return store::ExpectedRoom(item);
}

bool IsCopiedFromSource(const store::Store& store, const store::Group& group,
                        const store::Item& item) {
  const store::StoredModel& model = store.manifest.models[group.model];
  const auto is_damaged = [&](const io::Extent& extent) {
    return model.files.at(extent.file).is_damaged;
  };
  return !model.is_filled_by_item() &&
         (!item.is_present() || std::ranges::any_of(item.source, is_damaged)) &&
         store.IsInShare(group, item);
}

bool NeedsDownload(const store::Store& store, const store::Group& group, const store::Item& item) {
  return store.manifest.models[group.model].is_filled_by_item() && !item.is_present() &&
         !item.is_borrowed() && store.IsInShare(group, item) &&
         (item.kind != store::Item::Kind::kExpert || !store.manifest.is_streamed);
}

}  // namespace deltafin::install
