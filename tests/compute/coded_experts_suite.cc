#include <algorithm>
#include <cstring>
#include <numeric>

#include "compute/rig.h"
#include "support/plain_experts.h"

namespace deltafin {
namespace {

Bytes CodedForm(const Bytes& plain) { return EncodeAtAnySize(plain).coded; }

class CodedExpertsSuite : public BackendTest {
 protected:
  // Returns each expert's plain form. Fails the test if anything around those was written.
  static std::vector<Bytes> Decode(Rig& rig, std::span<const Bytes> coded, size_t groups) {
    std::vector<CodedExpert> experts;
    for (const Bytes& bytes : coded) experts.push_back(rig.PutCoded(bytes, groups));
    constexpr size_t kMargin = 16 * kDeviceAlignment / sizeof(float);
    const size_t bytes = experts.front().plain_bytes();
    const size_t step = RoundUp(bytes, kDeviceAlignment) / sizeof(float);
    const Rows place = rig.Poisoned(1, 2 * kMargin + experts.size() * step, Rig::Layout::kDense);
    rig->DecodeExperts(experts, reinterpret_cast<std::byte*>(place.data + kMargin));

    std::vector<float> words = rig.Get(place).values;
    std::vector<Bytes> plain(experts.size(), Bytes(bytes));
    for (size_t i = 0; i < plain.size(); ++i) {
      std::memcpy(plain[i].data(), &words[kMargin + i * step], bytes);
      std::fill_n(&words[kMargin + i * step], bytes / sizeof(float), Poison());
    }
    EXPECT_TRUE(std::ranges::all_of(words, IsPoison)) << "a write went outside the plain forms";
    return plain;
  }

  static ExpertJob PutPlain(Rig& rig, const Bytes& plain, size_t width, size_t hidden) {
    const size_t groups = width * hidden / kMxfp4Group;
    const auto put = [&](size_t index, size_t rows, size_t cols) {
      const std::byte* values = &plain[index * groups * kGroupValueBytes];
      const std::byte* scales = &plain[(3 * kGroupValueBytes + index) * groups];
      return rig.Put(HostMatrix{{Encoding::kMxfp4, rows, cols},
                                {values, values + groups * kGroupValueBytes},
                                {scales, scales + groups}});
    };
    return {put(0, hidden, width), put(1, hidden, width), put(2, width, hidden)};
  }

  static ExpertJob PutCoded(Rig& rig, const Bytes& coded, size_t width, size_t hidden) {
    const WeightView gate = {.shape = {Encoding::kMxfp4, hidden, width}, .pool = &rig->pool()};
    const WeightView down = {.shape = {Encoding::kMxfp4, width, hidden}, .pool = &rig->pool()};
    return {gate, gate, down, {}, rig.PutCoded(coded, 3 * width * hidden / kMxfp4Group)};
  }

  // There is an expert for each number of rows. They run all coded, and then every other one plain.
  void ExpectThePlainBits(size_t width, size_t hidden, const std::vector<size_t>& rows) {
    SCOPED_TRACE(fmt::format("{} experts of {} x {}", rows.size(), hidden, width));
    Rig rig(GetParam(), std::max(width, hidden));
    std::vector<uint32_t> choices(std::reduce(rows.begin(), rows.end()));
    std::iota(choices.rbegin(), choices.rend(), 0);
    std::vector<ExpertJob> plain, coded, mixed;
    for (size_t i = 0, first = 0; i < rows.size(); first += rows[i++]) {
      const Bytes expert = DrawExpert(random, 3 * width * hidden / kMxfp4Group, 1 + (i + 3) % 7);
      plain.push_back(PutPlain(rig, expert, width, hidden));
      coded.push_back(PutCoded(rig, CodedForm(expert), width, hidden));
      plain[i].choices = coded[i].choices = std::span(choices).subspan(first, rows[i]);
      mixed.push_back(i % 2 == 0 ? plain[i] : coded[i]);
    }
    const Rows x = rig.Put(RandomData().Rows(choices.size(), width));
    const auto run = [&](std::span<const ExpertJob> jobs) {
      const Rows out = rig.Poisoned(x.count, width);
      rig->RunExperts(kActivation, jobs, 1, x, out);
      return rig.Get(out);
    };
    const HostRows expected = run(plain);
    EXPECT_TRUE(SameBytes(run(coded), expected));
    EXPECT_TRUE(SameBytes(run(mixed), expected));
  }

  static constexpr Activation kActivation = {Activation::Kind::kSitu, 4, 25};
  RandomStream random{2, 0};
};

TEST_P(CodedExpertsSuite, DecodesToTheOriginalWithPositiveZeros) {
  Rig rig(GetParam(), 64);
  for (const ExpertCase& test : ListExpertCases()) {
    const Bytes other = DrawExpert(random, test.groups(), 4);
    const std::vector<Bytes> decoded =
        Decode(rig, std::vector{CodedForm(test.plain), CodedForm(other)}, test.groups());
    EXPECT_TRUE(decoded[0] == WithPositiveZeros(test.plain)) << test.name;
    EXPECT_TRUE(decoded[1] == WithPositiveZeros(other)) << test.name;
  }
}

TEST_P(CodedExpertsSuite, GivesTheBitsOfPlainExpertsWithNegativeZeros) {
  ExpectThePlainBits(32, 32, {1});
  // These matrices start within a stream.
  ExpectThePlainBits(160, 96, {1, 1, 2, 3, 8, 9, 17, 33, 70, 1, 300});
  ExpectThePlainBits(96, 1056, {1, 2, 5, 40});
  ExpectThePlainBits(256, 512, {1, 4});
  ExpectThePlainBits(4128, 160, {1, 20});
  ExpectThePlainBits(64, 32, std::vector<size_t>(300, 1));
}

TEST_P(CodedExpertsSuite, DamagedBytesWriteNothingOutsideTheirPlace) {
  constexpr size_t kWidth = 96;
  constexpr size_t kHidden = 64;
  constexpr size_t kGroups = 3 * kWidth * kHidden / kMxfp4Group;
  Rig rig(GetParam(), kWidth);
  const Bytes plain = DrawExpert(random, kGroups, 4);
  const Bytes sound = CodedForm(plain);
  std::vector<Bytes> coded(120);
  for (size_t i = 0; i < coded.size(); ++i)
    coded[i] = i % 3 == 1 ? sound : Damage(random, sound, kGroups);
  const std::vector<Bytes> decoded = Decode(rig, coded, kGroups);
  const Bytes expected = WithPositiveZeros(plain);
  for (size_t i = 1; i < coded.size(); i += 3) EXPECT_TRUE(decoded[i] == expected) << i;

  std::vector<uint32_t> choices(coded.size());
  std::iota(choices.begin(), choices.end(), 0);
  std::vector<ExpertJob> jobs;
  for (const uint32_t& choice : choices) {
    jobs.push_back(PutCoded(rig, coded[choice], kWidth, kHidden));
    jobs.back().choices = {&choice, 1};
  }
  const Rows x = rig.Put(RandomData().Rows(1, kWidth));
  const Rows alone = rig.Poisoned(jobs.size(), kWidth);
  const Rows together = rig.Poisoned(jobs.size(), kWidth);
  rig->RunExperts(kActivation, {&jobs[1], 1}, jobs.size(), x, alone);
  rig->RunExperts(kActivation, jobs, jobs.size(), x, together);
  const HostRows row = rig.Get(alone).Slice(1, 1);
  const HostRows rows = rig.Get(together);
  for (size_t i = 1; i < jobs.size(); i += 3) EXPECT_TRUE(SameBytes(rows.Slice(i, 1), row)) << i;
}

RUN_ON_EVERY_BACKEND(CodedExpertsSuite);

}  // namespace
}  // namespace deltafin
