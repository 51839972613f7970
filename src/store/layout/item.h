#pragma once

// An item is what a store packs, places and checks as one. docs/store-format.md has the layout, and
// fixes the numbers of the enumerators.

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "base/bytes.h"
#include "io/disk/read_plan.h"

namespace deltafin::store {

inline constexpr size_t kLargestStripeBytes = size_t{2} << 20;
inline constexpr std::string_view kEmbeddingName = "embed_tokens.weight";

// Consecutive bytes of an item's payload. All but an item's last are whole blocks.
struct Stripe {
  size_t bytes = 0;
  uint64_t checksum = 0;
  std::vector<io::FilePosition>
      places;  // In the data files of the item's group. Each has all of it.
};

struct Item {
  enum class Kind : uint8_t {
    kOther,  // Whatever else the checkpoint's files hold, so that they can be given back.
    kBf16,   // A tensor, or a part of one.
    kF32,
    kExpert,
  };
  enum class Form : uint8_t { kPlain, kPackedRows, kPackedScales };
  enum class State : uint8_t { kAbsent, kUnverified, kVerified };

  Kind kind = Kind::kOther;
  std::string tensor;  // Its name, without the config's prefix.
  uint64_t first = 0;  // The part's first byte within the tensor, or the expert's number.
  // Where the original bytes lie in the model's files.
  std::vector<io::Extent> source;

  Form form = Form::kPlain;  // While it is absent, the form to try.
  size_t cols = 0;           // Of packed rows.
  size_t escapes = 0;
  size_t scale_bytes = 0;  // Of packed scales: how many of the original's last bytes they are.

  State state = State::kAbsent;
  uint64_t checksum = 0;        // Of the original bytes. An absent item has its last one, or 0.
  std::vector<Stripe> stripes;  // An absent item's are reserved for it.

  bool is_present() const { return state != State::kAbsent; }
  // A companion's copy of the main model's `tensor`, which it need not hold.
  bool is_borrowed() const { return kind == Kind::kOther && !tensor.empty(); }
  // Whether it is a part of the embedding, which is read a row at a time.
  bool is_read_by_rows() const { return !is_borrowed() && tensor.ends_with(kEmbeddingName); }
  size_t largest_stripe_bytes() const;
  // What its stripes take on the drives, with their copies.
  uint64_t room_bytes() const;
  size_t original_bytes() const;
  size_t payload_bytes() const;
  // Whether the sizes agree with one another, so that restoring it stays within its buffers.
  bool IsConsistent() const;
};

// The payload. Sets the item's form and checksum, and proves that the payload restores.
Bytes PackItem(Item& item, Bytes original);
// Throws kCorrupt unless the result has the item's checksum. A payload of packed scales is restored
// in place if it has the capacity.
Bytes RestoreItem(const Item& item, Bytes payload);
// The room that it takes on drives, without copies: typical of K3's weights while it is absent.
size_t ExpectedRoom(const Item& item);

}  // namespace deltafin::store
