#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "store/store.h"

namespace deltafin::install {

// What a store holds of its share, by its indexes.
struct StoreContents {
  struct Part {
    uint64_t original_bytes = 0;
    uint64_t stored_bytes = 0;  // Without copies or alignment.
  };
  Part experts;
  Part spine;  // The matrices that a pass multiplies by, and the vectors beside them.
  Part rest;   // The embedding, and whatever else the checkpoint's files hold.
  size_t coded_experts = 0;
  size_t unshrunk_experts = 0;  // Not coded, because that would not make them smaller.
  uint64_t sign_bytes = 0;      // The part of the experts' stored bytes that a pass does not read.
  size_t absent_experts = 0;
  size_t unverified_experts = 0;
  uint64_t unverified_bytes = 0;   // The original size of all unverified items.
  uint64_t bytes_to_download = 0;  // What setup has yet to download.
  size_t unstored_groups = 0;
  size_t misplaced_groups = 0;        // Stored by another layout than the manifest's.
  size_t groups_to_recode = 0;        // Stored with another form of experts than the manifest's.
  uint64_t stripe_bytes = 0;          // All stripes, copies included.
  std::vector<uint64_t> drive_bytes;  // Per drive, with copies and alignment.

  bool is_unfinished() const {
    return bytes_to_download + unstored_groups + misplaced_groups + groups_to_recode > 0;
  }
};

StoreContents CountContents(const store::Store& store);

// Whether setup has yet to write the group, or to write it again.
bool NeedsWriting(const store::Store& store, const store::Group& group);

// The form in which writing the group tries to store the item.
store::Item::Form WantedForm(const store::Store& store, const store::Group& group,
                             const store::Item& item);
// The item's disk space once the group is written, without copies.
size_t PlannedRoom(const store::Store& store, const store::Group& group, store::Item item);

// Whether writing the group takes the item from a checkpoint. A group from the hub, or of an
// import, is first written empty.
bool IsCopiedFromSource(const store::Store& store, const store::Group& group,
                        const store::Item& item);
// Whether setup has yet to download the item, or to import it.
bool NeedsDownload(const store::Store& store, const store::Group& group, const store::Item& item);

}  // namespace deltafin::install
