#include "store/layout/item.h"

#include <algorithm>
#include <cstring>
#include <optional>
#include <span>

#include "base/fail.h"
#include "base/sizes.h"
#include "format/catalog.h"
#include "io/checksum/checksum.h"
#include "io/disk/disk.h"
#include "tensor/coding/decode.h"
#include "tensor/coding/encode.h"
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

// All packers verify their result, because the source may be deleted on the strength of it.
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

Bytes RestoreCoded(const Item& item, std::span<const std::byte> payload) {
  Bytes original(item.original_bytes());
  RestoreExpert({payload.data(), item.coded_bytes, item.scale_bytes},
                payload.subspan(item.signs_offset()), original);
  return original;
}

// A pass must read fewer bytes than with packed scales. With its signs the expert must also fit in
// its original size, which bounds the room that it needs before it is fetched.
Bytes PackCoded(Item& item, Bytes original) {
  const size_t packed_bytes = original.size() - item.scale_bytes +
                              PackScales(std::span(original).last(item.scale_bytes)).size();
  std::optional<EncodedExpert> expert = EncodeExpert(original, packed_bytes - 1);
  if (!expert || expert->coded.size() + expert->zero_signs.size() > original.size()) {
    item.form = Item::Form::kPackedScales;
    return PackLastScales(item, std::move(original));
  }
  original = Bytes();  // A fetch has memory for only two copies of an expert.
  Bytes payload = std::move(expert->coded);
  item.coded_bytes = payload.size();
  payload.resize(item.signs_offset() + expert->zero_signs.size());
  std::memset(payload.data() + item.coded_bytes, 0, item.signs_offset() - item.coded_bytes);
  std::ranges::copy(expert->zero_signs, payload.data() + item.signs_offset());
  RequireOriginal(io::Checksum(RestoreCoded(item, payload)) == item.checksum);
  return payload;
}

Bytes Expand(const Item& item, Bytes payload) {
  if (item.form == Item::Form::kCoded) return RestoreCoded(item, payload);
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

size_t SumBytes(std::span<const Stripe> stripes) {
  size_t bytes = 0;
  for (const Stripe& stripe : stripes) bytes += stripe.bytes;
  return bytes;
}

bool IsConsistentlyCoded(const Item& item) {
  const size_t groups = item.scale_bytes;
  const size_t original = item.original_bytes();
  if (item.kind != Item::Kind::kExpert || groups == 0 || groups > original ||
      groups % kCodedGroupStep != 0 || CodedExpert{.groups = groups}.plain_bytes() != original ||
      item.coded_bytes > original) {
    return false;
  }
  return !item.is_present() ||
         (item.coded_bytes >= LeastCodedBytes(groups) &&
          SumBytes(item.weight_stripes()) == item.signs_offset() &&
          item.payload_bytes() - item.signs_offset() <= original - item.coded_bytes);
}

}  // namespace

size_t Item::original_bytes() const { return TotalBytes(source); }

size_t Item::payload_bytes() const { return SumBytes(stripes); }

size_t Item::signs_offset() const { return RoundUp(coded_bytes, io::kBlockBytes); }

std::span<const Stripe> Item::weight_stripes() const {
  if (form != Form::kCoded) return stripes;
  size_t count = 0;
  for (size_t end = 0; count < stripes.size() && end < coded_bytes; ++count)
    end += stripes[count].bytes;
  return std::span(stripes).first(count);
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
    case Form::kCoded:
      return IsConsistentlyCoded(*this);
  }
  return false;
}

Bytes PackItem(Item& item, Bytes original) {
  item.checksum = io::Checksum(original);
  item.coded_bytes = 0;
  if (item.form == Item::Form::kCoded) return PackCoded(item, std::move(original));
  if (item.form == Item::Form::kPackedRows) return PackRows(item, std::move(original));
  if (item.form == Item::Form::kPackedScales) return PackLastScales(item, std::move(original));
  return original;
}

Bytes RestoreItem(const Item& item, Bytes payload) {
  Bytes original = Expand(item, std::move(payload));
  RequireOriginal(io::Checksum(original) == item.checksum);
  return original;
}

Bytes RecodeItem(Item& item, Bytes payload, Item::Form form) {
  if (item.form == form) return payload;
  const uint64_t checksum = item.checksum;
  Bytes original = Expand(item, std::move(payload));
  item.form = form;
  payload = PackItem(item, std::move(original));
  RequireOriginal(item.checksum == checksum);
  return payload;
}

size_t ExpectedRoom(const Item& item) {
  size_t bytes = item.original_bytes();
  if (item.is_present()) {
    bytes = item.payload_bytes();
  } else if (item.form == Item::Form::kPackedRows) {
    bytes = std::min(bytes, TypicalPackedShape(CountRows(item), item.cols).bytes());
  } else if (item.form == Item::Form::kPackedScales) {
    bytes -= item.scale_bytes - TypicalPackedScaleBytes(item.scale_bytes);
  } else if (item.form == Item::Form::kCoded) {
    bytes = RoundUp(TypicalCodedBytes(item.scale_bytes), io::kBlockBytes) +
            TypicalZeroSignBytes(item.scale_bytes);
  }
  return RoundUp(bytes, io::kBlockBytes);
}

}  // namespace deltafin::store
