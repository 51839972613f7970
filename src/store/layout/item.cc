#include "store/layout/item.h"

#include <algorithm>
#include <cstring>
#include <span>

#include "base/fail.h"
#include "base/sizes.h"
#include "format/catalog.h"
#include "io/checksum/checksum.h"
#include "io/disk/disk.h"
#include "tensor/matrix.h"
#include "tensor/packing.h"
#include "tensor/scale_packing.h"

namespace deltafin::store {
namespace {

constexpr size_t kLargestItemBytes = 16 * kGiB;

size_t CountRows(const Item& item) { return item.original_bytes() / 2 / item.cols; }

MatrixShape ShapeOfPackedRows(const Item& item) {
  return {Encoding::kPacked, CountRows(item), item.cols, item.escapes};
}

void RequireOriginal(bool is_original) {
  if (is_original) return;
  Fail(ErrorKind::kCorrupt,
       "unpacking weights did not give their original bytes; test this machine's memory");
}

void RestoreRows(const Item& item, std::span<const std::byte> payload,
                 std::span<std::byte> original) {
  const MatrixShape shape = ShapeOfPackedRows(item);
  Unpack(shape, payload.first(shape.value_bytes()), payload.subspan(shape.value_bytes()), original);
}

// Both packers verify their result, because the source may be deleted on the strength of it.
Bytes PackRows(Item& item, Bytes original) {
  const MatrixShape shape = PackedShape(original, CountRows(item), item.cols);
  if (shape.bytes() >= original.size()) {
    item.form = Item::Form::kPlain;
    return original;
  }
  item.escapes = shape.escapes;
  Bytes payload(shape.bytes());
  const std::span planes(payload);
  const bool fits =
      Pack(original, shape, planes.first(shape.value_bytes()), planes.subspan(shape.value_bytes()));
  DELTAFIN_ASSERT(fits);
  std::memset(original.data(), 0, original.size());
  RestoreRows(item, payload, original);
  RequireOriginal(io::Checksum(original) == item.checksum);
  return payload;
}

Bytes PackLastScales(const Item& item, Bytes bytes) {
  const size_t codes = bytes.size() - item.scale_bytes;
  const std::vector<std::byte> packed = PackScales(std::span(bytes).subspan(codes));
  Bytes scales(item.scale_bytes);
  UnpackScales(packed, scales);
  RequireOriginal(std::ranges::equal(scales, std::span(bytes).subspan(codes)));
  bytes.resize(codes + packed.size());
  std::ranges::copy(packed, bytes.data() + codes);
  return bytes;
}

Bytes Expand(const Item& item, Bytes payload) {
  if (item.form == Item::Form::kPackedRows) {
    Bytes original(item.original_bytes());
    RestoreRows(item, payload, original);
    return original;
  }
  if (item.form == Item::Form::kPackedScales) {
    const size_t codes = item.original_bytes() - item.scale_bytes;
    const std::vector<std::byte> packed(payload.data() + codes, payload.data() + payload.size());
    payload.resize(item.original_bytes());
    UnpackScales(packed, std::span(payload).subspan(codes));
  }
  return payload;
}

bool AreStripesAligned(const std::vector<Stripe>& stripes) {
  const auto is_aligned = [](const io::FilePosition& place) {
    return place.offset % io::kBlockBytes == 0;
  };
  return std::ranges::all_of(stripes, [&](const Stripe& stripe) {
    return stripe.bytes > 0 && stripe.bytes <= kLargestStripeBytes &&
           (stripe.bytes % io::kBlockBytes == 0 || &stripe == &stripes.back()) &&
           !stripe.places.empty() && std::ranges::all_of(stripe.places, is_aligned);
  });
}

}  // namespace

size_t Item::original_bytes() const { return TotalBytes(source); }

size_t Item::payload_bytes() const {
  size_t bytes = 0;
  for (const Stripe& stripe : stripes) bytes += stripe.bytes;
  return bytes;
}

size_t Item::largest_stripe_bytes() const {
  return is_read_by_rows() ? kValueGranuleBytes : kLargestStripeBytes;
}

uint64_t Item::room_bytes() const {
  uint64_t bytes = 0;
  for (const Stripe& stripe : stripes) {
    bytes += stripe.places.size() * RoundUp(stripe.bytes, io::kBlockBytes);
  }
  return bytes;
}

bool Item::IsConsistent() const {
  const auto is_huge = [](const io::Extent& extent) { return extent.bytes > kLargestItemBytes; };
  if (std::ranges::any_of(source, is_huge) || !AreStripesAligned(stripes)) return false;
  const size_t original = original_bytes();
  const size_t payload = payload_bytes();
  switch (form) {
    case Form::kPlain:
      return !is_present() || payload == original;
    case Form::kPackedRows:
      return cols > 0 && cols <= original && cols % kWidthStep == 0 && original % (2 * cols) == 0 &&
             escapes <= original && (!is_present() || payload == ShapeOfPackedRows(*this).bytes());
    case Form::kPackedScales:
      return scale_bytes <= original &&
             (!is_present() ||
              (payload > original - scale_bytes && payload <= original + kMostScaleGrowthBytes));
  }
  return false;
}

Bytes PackItem(Item& item, Bytes original) {
  item.checksum = io::Checksum(original);
  if (item.form == Item::Form::kPackedRows) return PackRows(item, std::move(original));
  if (item.form == Item::Form::kPackedScales) return PackLastScales(item, std::move(original));
  return original;
}

Bytes RestoreItem(const Item& item, Bytes payload) {
  Bytes original = Expand(item, std::move(payload));
  RequireOriginal(io::Checksum(original) == item.checksum);
  return original;
}

size_t ExpectedRoom(const Item& item) {
  size_t bytes = item.original_bytes();
  if (item.is_present()) {
    bytes = item.payload_bytes();
  } else if (item.form == Item::Form::kPackedRows) {
    bytes = std::min(bytes, TypicalPackedShape(CountRows(item), item.cols).bytes());
  } else if (item.form == Item::Form::kPackedScales) {
    bytes -= item.scale_bytes - TypicalPackedScaleBytes(item.scale_bytes);
  }
  return RoundUp(bytes, io::kBlockBytes);
}

}  // namespace deltafin::store
