#pragma once

// An item is the unit that a store packs, places and checks: an expert, a tensor or a part of one,
// or other bytes. docs/internals/formats.md has the layout, and fixes the enumerators' numbers.

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/bytes.h"
#include "io/disk/read_plan.h"

namespace deltafin::store {

inline constexpr size_t kLargestStripeBytes = size_t{2} << 20;
inline constexpr std::string_view kEmbeddingName = "embed_tokens.weight";

// Consecutive bytes of an item's payload (its stored form). All but the last are whole blocks.
struct Stripe {
  size_t bytes = 0;
  uint64_t checksum = 0;
  std::vector<io::FilePosition> places;  // One per copy, in the group's data files.
};

struct Item {
  enum class Kind : uint8_t {
    kOther,  // Any other bytes of the checkpoint's files, kept so that export can restore them.
    kBf16,   // A tensor, or a part of one.
    kF32,
    kExpert,
  };
  enum class Form : uint8_t { kPlain, kPackedRows, kPackedScales, kCoded };
  enum class State : uint8_t { kAbsent, kUnverified, kVerified };

  Kind kind = Kind::kOther;
  std::string tensor;  // The tensor's name, without ModelConfig::tensor_prefix.
  uint64_t first = 0;  // The part's first byte within the tensor, or the expert's number.
  // Where the original bytes lie in the model's files.
  std::vector<io::Extent> source;

  Form form = Form::kPlain;  // For an absent item, the form to try.
  size_t cols = 0;           // The matrix's columns, for kPackedRows.
  size_t escapes = 0;
  size_t scale_bytes = 0;  // For an MXFP4 expert: how many of the original's last bytes are scales.
  // For kCoded: the coded expert's size. The payload is that expert, zeros up to a whole block, and
  // then its zeros' signs, which begin a stripe.
  size_t coded_bytes = 0;

  State state = State::kAbsent;
  uint64_t checksum = 0;        // Covers the original bytes. Absent: the last known one, or 0.
  std::vector<Stripe> stripes;  // An absent item's stripes are space reserved for it.

  bool is_present() const { return state != State::kAbsent; }
  // Whether this is a companion model's duplicate of the main model's `tensor`, so may stay absent.
  bool is_borrowed() const { return kind == Kind::kOther && !tensor.empty(); }
  // Whether the item is a part of the embedding, which is read a row at a time.
  bool is_read_by_rows() const { return !is_borrowed() && tensor.ends_with(kEmbeddingName); }
  bool is_mxfp4_expert() const { return kind == Kind::kExpert && scale_bytes > 0; }
  size_t largest_stripe_bytes() const;
  // The disk space of the item's stripes, copies included.
  uint64_t room_bytes() const;
  size_t original_bytes() const;
  size_t payload_bytes() const;
  // Where a coded expert's signs begin in its payload.
  size_t signs_offset() const;
  // The stripes that a pass reads: all but those of a coded expert's signs.
  std::span<const Stripe> weight_stripes() const;
  // Whether the sizes agree with one another, so that restoring it stays within its buffers.
  bool IsConsistent() const;
};

// Returns the payload. Sets the item's form and checksum, and proves that the payload restores. An
// expert that coding would not shrink gets packed scales instead.
Bytes PackItem(Item& item, Bytes original);
// Returns the original bytes, or throws kCorrupt unless they have the item's checksum. A payload of
// packed scales is restored in place if it has the capacity.
Bytes RestoreItem(const Item& item, Bytes payload);
// Like PackItem, for an item that is stored already. One that has that form keeps its payload.
Bytes RecodeItem(Item& item, Bytes payload, Item::Form form);
// An item's disk space, without copies. For an absent item it is typical of K3's weights.
size_t ExpectedRoom(const Item& item);

}  // namespace deltafin::store
