#include <gmock/gmock.h>

#include <algorithm>
#include <set>

#include "support/errors.h"
#include "support/plain_experts.h"
#include "tensor/coding/decode.h"
#include "tensor/coding/encode.h"

namespace deltafin {
namespace {

EncodedExpert EncodeByTwin(const Bytes& plain) { return EncodeAtAnySize(plain, PlainCoder()); }

CodedExpert ViewOf(const Bytes& coded, size_t groups) {
  return {coded.data(), coded.size(), groups};
}

class CoderTest : public testing::TestWithParam<const StreamCoder*> {
 protected:
  static const StreamCoder& coder() { return *GetParam(); }

  // The streams' values and then their scales. Fails the test if a byte around them was written.
  static Bytes Decode(const CodedExpert& expert, size_t first, size_t count) {
    constexpr size_t kMargin = 301;  // No alignment is needed.
    constexpr std::byte kUnwritten{0xA5};
    const size_t groups = std::min(count * kStreamGroups, expert.groups - first * kStreamGroups);
    Bytes values(groups * kGroupValueBytes + 2 * kMargin, kUnwritten);
    Bytes scales(groups + 2 * kMargin, kUnwritten);
    DecodeStreams(expert, first, count, &values[kMargin], &scales[kMargin], coder());
    Bytes plain;
    for (const std::span<const std::byte> part : {std::span(values), std::span(scales)}) {
      EXPECT_EQ(std::ranges::count(part.first(kMargin), kUnwritten), kMargin);
      EXPECT_EQ(std::ranges::count(part.last(kMargin), kUnwritten), kMargin);
      plain.insert(plain.end(), part.begin() + kMargin, part.end() - kMargin);
    }
    return plain;
  }

  RandomStream random{3, 0};
};

TEST_P(CoderTest, EncodesLikeItsTwinAndRestoresEveryBit) {
  for (const ExpertCase& test : ListExpertCases()) {
    SCOPED_TRACE(test.name);
    const EncodedExpert expected = EncodeByTwin(test.plain);
    const EncodedExpert encoded = EncodeAtAnySize(test.plain, coder());
    EXPECT_TRUE(encoded.coded == expected.coded);
    EXPECT_TRUE(encoded.zero_signs == expected.zero_signs);

    const CodedExpert expert = ViewOf(expected.coded, test.groups());
    EXPECT_TRUE(Decode(expert, 0, CountStreams(expert.groups)) == WithPositiveZeros(test.plain));
    Bytes restored(test.plain.size());
    RestoreExpert(expert, expected.zero_signs, restored, coder());
    EXPECT_TRUE(restored == test.plain);
  }
}

TEST_P(CoderTest, DecodesAnyRunOfStreams) {
  constexpr size_t kGroups = 5 * kStreamGroups + 96;
  const Bytes plain = WithPositiveZeros(DrawExpert(random, kGroups, 5));
  const Bytes coded = EncodeByTwin(plain).coded;
  for (const auto& [first, count] : {std::pair<size_t, size_t>{0, 1}, {1, 3}, {4, 2}, {5, 1}}) {
    const size_t start = first * kStreamGroups;
    const size_t end = std::min(kGroups, (first + count) * kStreamGroups);
    Bytes expected(&plain[start * kGroupValueBytes], &plain[end * kGroupValueBytes]);
    expected.insert(expected.end(), plain.end() - (kGroups - start), plain.end() - (kGroups - end));
    EXPECT_TRUE(Decode(ViewOf(coded, kGroups), first, count) == expected) << first;
  }
}

// No fitted code gives a common value the longest tail, so this expert is made by hand.
TEST_P(CoderTest, TakesTheLongestStream) {
  constexpr size_t kWeights = kStreamGroups * kMxfp4Group;
  constexpr PrefixCode kCode = {{0, 1, 2, 3, 4, 5, 6, 7, 9, 10, 11, 12, 13, 14, 15}, 7};
  constexpr PrefixCodes kCodes = {kCode, kCode};
  constexpr size_t kStart = FirstStreamOffset(kStreamGroups);
  constexpr size_t kBitsAt = kStart + ExceptionsOffset(kStreamGroups) + 2 * size_t{255};
  constexpr uint32_t kDirectory[] = {kStart, kBitsAt + kWeights};
  Bytes plain(kStreamGroups * (kGroupValueBytes + 1), std::byte{0xFF});
  std::ranges::fill(std::span(plain).last(kStreamGroups), std::byte{0});

  Bytes coded(kDirectory[1] + kBitSlackBytes);
  std::memcpy(coded.data(), &kCodes, sizeof kCodes);
  std::memcpy(&coded[sizeof kCodes], kDirectory, sizeof kDirectory);
  coded[kStart + StreamScaleOffset(kStreamGroups) + 1] = std::byte{255};
  EXPECT_EQ(coder().encode(kCodes, {plain.data(), kStreamGroups}, &coded[kStart], &coded[kBitsAt]),
            (1 + 7) * kWeights);
  EXPECT_TRUE(Decode({coded.data(), kDirectory[1], kStreamGroups}, 0, 1) == plain);
}

TEST_P(CoderTest, StaysInBoundsOnDamagedBytes) {
  for (const size_t groups : {size_t{32}, 4 * kStreamGroups + 32}) {
    const Bytes sound = EncodeByTwin(DrawExpert(random, groups, 6)).coded;
    for (int i = 0; i < 40; ++i) {
      const Bytes damaged = Damage(random, sound, groups);
      const Bytes exact(damaged.begin(), damaged.end());  // The sanitizer sees reads beyond it.
      Decode(ViewOf(exact, groups), 0, CountStreams(groups));
    }
  }
}

TEST_P(CoderTest, RefusesTooFewAndTooManySigns) {
  Bytes plain = DrawExpert(random, 2 * kStreamGroups, 4);
  const EncodedExpert encoded = EncodeByTwin(plain);
  const size_t right = encoded.zero_signs.size();
  for (const size_t bytes : {size_t{0}, right / 4, right - 1, right + 1}) {
    const auto restore = [&] {
      RestoreExpert(ViewOf(encoded.coded, 2 * kStreamGroups), Bytes(bytes), plain, coder());
    };
    EXPECT_TRUE(FailsWith(ErrorKind::kCorrupt, {bytes < right ? "too few" : "too many"}, restore));
  }
}

std::vector<const StreamCoder*> ListCodersToTest() {
  std::vector<const StreamCoder*> coders;
  for (const StreamCoder& coder : RunnableCoders()) coders.push_back(&coder);
  return coders;
}

INSTANTIATE_TEST_SUITE_P(, CoderTest, testing::ValuesIn(ListCodersToTest()), [](const auto& test) {
  std::string name(test.param->target.empty() ? "Plain" : test.param->target);
  std::erase(name, '-');
  return name.append(test.param->method);
});

// The cases are made to suit the encoder's choices, so a change to those could blunt them.
TEST(CodedExpert, TheCasesReachTheExtremesOfTheFormat) {
  std::set<unsigned> short_heads, exceptions, scales, last_groups;
  std::set<size_t> bit_bytes;
  for (const ExpertCase& test : ListExpertCases()) {
    const Bytes coded = EncodeAtAnySize(test.plain).coded;
    const CodedExpert expert = ViewOf(coded, test.groups());
    short_heads.insert(std::to_integer<unsigned>(coded[offsetof(PrefixCode, short_heads)]));
    last_groups.insert(expert.groups % kStreamGroups);
    for (size_t stream = 0; stream < expert.groups / kStreamGroups; ++stream) {
      const size_t at = OffsetOfStream(expert, stream) + StreamScaleOffset(kStreamGroups);
      scales.insert(std::to_integer<unsigned>(coded[at]));
      exceptions.insert(std::to_integer<unsigned>(coded[at + 1]));
      bit_bytes.insert(OffsetOfStream(expert, stream + 1) - at - 2);
    }
  }
  EXPECT_THAT(short_heads, testing::ElementsAre(1, 2, 3, 4, 5, 6, 7));
  EXPECT_THAT(last_groups, testing::SizeIs(kStreamGroups / kCodedGroupStep));
  EXPECT_THAT(exceptions, testing::IsSupersetOf({0, 255}));
  EXPECT_THAT(scales, testing::IsSupersetOf({0, 1, 30, 121, 254}));
  EXPECT_LT(*bit_bytes.begin(), 4);  // No weight has a fourth bit.
  EXPECT_GE(*bit_bytes.rbegin(), 2 * kStreamGroups * kMxfp4Group / 8);  // All have tails.
}

TEST(CodedExpert, TakesTheBitsOfItsCodeWords) {
  // Each weight has a short head, so the planes, the flags and the padded scale are all there is.
  constexpr size_t kGroups = 3 * kStreamGroups + 64;
  const EncodedExpert zeros = EncodeAtAnySize(Bytes(kGroups * 17));
  EXPECT_EQ(zeros.coded.size(), LeastCodedBytes(kGroups));
  EXPECT_EQ(zeros.coded.size(), 32 + 5 * 4 + kGroups * 12 + kGroups / 8 + 4 * 4);
  EXPECT_EQ(zeros.zero_signs.size(), kGroups * 4);

  // With 4 short heads a weight has 3 bits, a fourth with odds of 1/2, and with odds of 1/16 a tail
  // of 15/8 bits. A hundredth of the groups are exceptions.
  RandomStream random(4, 0);
  constexpr size_t kMany = 40 * kStreamGroups;
  const double group_bytes = 4 * (3.5 + 15.0 / 128) + 1.0 / 8 + 0.02 + 7.5 / kStreamGroups;
  EXPECT_NEAR(EncodeAtAnySize(DrawExpert(random, kMany, 4)).coded.size(), kMany * group_bytes,
              kMany * 0.02);
}

TEST(CodedExpert, IsRefusedIfTooLargeOrWithANanScale) {
  RandomStream random(5, 0);
  Bytes plain = DrawExpert(random, 2 * kStreamGroups, 4);
  const size_t bytes = EncodeByTwin(plain).coded.size();
  EXPECT_TRUE(EncodeExpert(plain, bytes));
  EXPECT_FALSE(EncodeExpert(plain, bytes - 1));
  plain.back() = std::byte{255};
  EXPECT_FALSE(EncodeExpert(plain, SIZE_MAX));

  for (std::byte& byte : plain) byte = static_cast<std::byte>(random.NextBits() % 255);
  EXPECT_FALSE(EncodeExpert(plain, plain.size()));
}

TEST(CodedExpert, CheckNamesWhatIsMalformed) {
  constexpr size_t kGroups = 3 * kStreamGroups;
  RandomStream random(6, 0);
  const Bytes sound = EncodeByTwin(DrawExpert(random, kGroups, 4)).coded;
  const CodedExpert expert = ViewOf(sound, kGroups);
  EXPECT_NO_THROW(CheckCodedExpert(expert));
  const auto with_size = [&](size_t bytes) {
    return [&, bytes] { CheckCodedExpert({sound.data(), bytes, kGroups}); };
  };
  EXPECT_TRUE(
      FailsWith(ErrorKind::kCorrupt, {"too short"}, with_size(LeastCodedBytes(kGroups) - 1)));
  EXPECT_TRUE(FailsWith(ErrorKind::kCorrupt, {"bad directory"}, with_size(sound.size() - 4)));

  const auto with = [&](size_t at, auto value) {
    return [&, at, value] {
      Bytes coded = sound;
      std::memcpy(&coded[at], &value, sizeof value);
      CheckCodedExpert(ViewOf(coded, kGroups));
    };
  };
  for (const auto& [at, value] : {std::pair<size_t, uint8_t>{15, 0}, {31, 8}, {20, 16}})
    EXPECT_TRUE(FailsWith(ErrorKind::kCorrupt, {"bad prefix code"}, with(at, value))) << at;
  const auto offset = [&](size_t stream) { return OffsetOfStream(expert, stream); };
  for (const auto& [stream, value] : {std::pair<size_t, size_t>{0, offset(0) + 4},
                                      {1, offset(1) + 2},
                                      {1, offset(0) + StreamScaleOffset(kStreamGroups)},
                                      {2, 0xFFFFFFFC}}) {
    EXPECT_TRUE(FailsWith(ErrorKind::kCorrupt, {"bad directory"},
                          with(sizeof(PrefixCodes) + 4 * stream, static_cast<uint32_t>(value))))
        << value;
  }
}

}  // namespace
}  // namespace deltafin
