#include "store/layout/item.h"

#include <gtest/gtest.h>

#include "base/error.h"
#include "base/random.h"
#include "store/layout/group_index.h"
#include "store/layout/item_reads.h"
#include "store/striper.h"
#include "tensor/coding/coded_expert.h"

namespace deltafin::store {
namespace {

constexpr size_t kGroups = 9 * kStreamGroups + kCodedGroupStep;
constexpr size_t kValueBytes = kGroups * kGroupValueBytes;

// Its values are drawn from `values`, and its scales from `scales`.
Bytes DrawExpert(const std::vector<uint8_t>& values, const std::vector<uint8_t>& scales) {
  RandomStream random(1, 0);
  const auto draw = [&](const std::vector<uint8_t>& from) {
    return std::byte{from[random.NextBits() % from.size()]};
  };
  Bytes bytes(kValueBytes + kGroups);
  for (size_t i = 0; i < kValueBytes; ++i) {
    bytes[i] = draw(values);
    bytes[i] |= draw(values) << 4;
  }
  for (size_t i = kValueBytes; i < bytes.size(); ++i) bytes[i] = draw(scales);
  return bytes;
}

Bytes DrawUsualExpert() { return DrawExpert({0, 8, 1, 1, 9, 9, 2, 10, 3, 11, 7}, {120, 121}); }

struct Stored {
  Item item;
  Bytes payload;
};

Stored StoreCoded(const Bytes& original) {
  Item item = {.kind = Item::Kind::kExpert,
               .source = {{0, 0, original.size()}},
               .form = Item::Form::kCoded,
               .scale_bytes = kGroups,
               .state = Item::State::kVerified};
  Bytes payload = PackItem(item, original);
  item.stripes = Striper({2, 1}, 0).PlaceItem(item, payload.size());
  return {item, std::move(payload)};
}

TEST(CodedItem, RestoresThroughItsRecord) {
  for (const Bytes& original : {DrawUsualExpert(), DrawExpert({1, 2, 3}, {7})}) {
    const auto [packed, payload] = StoreCoded(original);
    const Item item = GroupIndex({.files = {{"a", "a.dat"}, {"b", "b.dat"}}}, {packed}).At(0);
    EXPECT_EQ(item.form, Item::Form::kCoded);
    EXPECT_LT(item.coded_bytes, kValueBytes);
    EXPECT_EQ(item.payload_bytes(), payload.size());
    EXPECT_EQ(RestoreItem(item, payload), original);
  }
}

TEST(CodedItem, IsReadWithoutItsSigns) {
  const Item item = StoreCoded(DrawUsualExpert()).item;
  const StoredWeights weights = LocateExpertItem(item, {});
  EXPECT_EQ(weights.layout.coded_bytes, item.coded_bytes);
  EXPECT_FALSE(weights.packed_scales);
  ASSERT_EQ(weights.reads.size(), 2);
  EXPECT_EQ(weights.reads[1].buffer_offset + weights.reads[1].from.bytes, weights.layout.bytes);
  EXPECT_EQ(weights.layout.bytes, item.signs_offset());
  EXPECT_LT(weights.layout.bytes, item.payload_bytes());
}

TEST(CodedItem, KeepsPackedScalesUnlessItShrinks) {
  const std::vector<uint8_t> all_but_zero = {1, 2, 3, 4, 5, 6, 7, 9, 10, 11, 12, 13, 14, 15};
  const std::vector<uint8_t> nan_scales = {120, 255};
  // The last would be read in fewer bytes, but its signs would outgrow the original.
  const std::vector<uint8_t> many_scales = {0, 20, 40, 60, 80, 100, 120, 140};
  for (const Bytes& original : {DrawExpert(all_but_zero, {118, 119, 120, 121}),
                                DrawExpert({1}, nan_scales), DrawExpert({0, 8}, many_scales)}) {
    const auto [item, payload] = StoreCoded(original);
    EXPECT_EQ(item.form, Item::Form::kPackedScales);
    EXPECT_TRUE(item.IsConsistent());
    EXPECT_EQ(RestoreItem(item, payload), original);
  }
}

TEST(CodedItem, AWrongSignIsFoundWhenItIsRestored) {
  auto [item, payload] = StoreCoded(DrawUsualExpert());
  payload[item.signs_offset()] ^= std::byte{1};
  EXPECT_THROW(RestoreItem(item, payload), Error);
}

TEST(CodedItem, IsInconsistentIfItsSizesDisagree) {
  const Item sound = StoreCoded(DrawUsualExpert()).item;
  const auto is_consistent_after = [&](const auto& change) {
    Item item = sound;
    change(item);
    return item.IsConsistent();
  };
  EXPECT_TRUE(sound.IsConsistent());
  EXPECT_FALSE(is_consistent_after([](Item& item) { item.kind = Item::Kind::kBf16; }));
  EXPECT_FALSE(is_consistent_after([](Item& item) { item.scale_bytes -= kCodedGroupStep; }));
  EXPECT_FALSE(is_consistent_after([](Item& item) { item.coded_bytes = SIZE_MAX; }));
  EXPECT_FALSE(is_consistent_after([](Item& item) { item.coded_bytes = item.stripes[0].bytes; }));
  EXPECT_FALSE(is_consistent_after([](Item& item) { item.coded_bytes -= io::kBlockBytes; }));
  EXPECT_FALSE(is_consistent_after([](Item& item) { item.stripes.resize(1); }));
  EXPECT_FALSE(is_consistent_after([](Item& item) {
    item.stripes[1].bytes += item.stripes[2].bytes;  // The signs do not begin a stripe.
    item.stripes.resize(2);
  }));
  EXPECT_FALSE(is_consistent_after([](Item& item) { item.stripes.back().bytes += kValueBytes; }));
}

}  // namespace
}  // namespace deltafin::store
