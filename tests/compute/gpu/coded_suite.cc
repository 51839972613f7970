// Coded experts that crowd a GPU's scratch memory, and damaged ones in bulk.

#include <algorithm>
#include <functional>
#include <numeric>

#include "compute/gpu/card.h"
#include "compute/gpu/experts.h"
#include "compute/rig.h"
#include "support/plain_experts.h"

namespace deltafin {
namespace {

// Two experts in both forms, on a card whose scratch memory each run chooses.
class CodedLayer {
 public:
  CodedLayer(size_t width, size_t hidden) : width_(width) {
    RandomStream random(3, 0);
    const size_t groups = width * hidden / kMxfp4Group;
    for (const unsigned short_heads : {5, 2}) {
      const Bytes plain = DrawExpert(random, 3 * groups, short_heads);
      const auto put = [&](size_t index, size_t rows, size_t cols) {
        const std::byte* values = &plain[index * groups * kGroupValueBytes];
        const std::byte* scales = &plain[(3 * kGroupValueBytes + index) * groups];
        return rig_.Put(HostMatrix{{Encoding::kMxfp4, rows, cols},
                                   {values, values + groups * kGroupValueBytes},
                                   {scales, scales + groups}});
      };
      plain_.push_back({put(0, hidden, width), put(1, hidden, width), put(2, width, hidden)});
      coded_.push_back(rig_.PutCoded(EncodeAtAnySize(plain).coded, 3 * groups));
    }
  }

  // There is a job for each number of rows, and every third is plain.
  void ExpectThePlainBytes(size_t scratch_bytes, const std::vector<size_t>& rows) {
    SCOPED_TRACE(fmt::format("{} jobs in {} bytes", rows.size(), scratch_bytes));
    std::vector<uint32_t> choices(std::reduce(rows.begin(), rows.end()));
    std::iota(choices.rbegin(), choices.rend(), 0);
    std::vector<ExpertJob> plain, mixed;
    for (size_t i = 0, first = 0; i < rows.size(); first += rows[i++]) {
      ExpertJob job = plain_[i % 2];
      job.choices = std::span(choices).subspan(first, rows[i]);
      plain.push_back(job);
      if (i % 3 != 2)
        job = {{job.gate.shape}, {job.up.shape}, {job.down.shape}, job.choices, coded_[i % 2]};
      mixed.push_back(job);
    }
    const Rows x = rig_.Put(RandomData().Rows(choices.size(), width_));
    const Buffer scratch = rig_->pool().Allocate(scratch_bytes + kGuardBytes, "the test");
    const Rows guard =
        AllOf(scratch).Columns(scratch_bytes / sizeof(float), kGuardBytes / sizeof(float));
    rig_->Write(std::vector(guard.width, Poison()), guard);
    const auto run = [&](std::span<const ExpertJob> jobs) {
      const Rows out = rig_.Poisoned(x.count, width_);
      gpu::RunExperts({*card_, ring_, card_->AddressOf(scratch.data()), scratch_bytes},
                      {Activation::Kind::kSitu, 4, 25}, jobs, 1, x, out);
      return rig_.Get(out);
    };
    const HostRows found = run(mixed);
    EXPECT_TRUE(SameBytes(found, run(plain)));
    std::vector<float> after(guard.width);
    rig_->Read(guard, after);
    EXPECT_TRUE(std::ranges::all_of(after, IsPoison)) << "a write went beyond the scratch memory";
  }

 private:
  static constexpr size_t kGuardBytes = 64 * kKiB;

  std::unique_ptr<Backend> Open(BackendOptions options) {
    options.vram_bytes = 0;  // The rig's budget is more than lavapipe's heap can spare.
    std::unique_ptr<gpu::Gpu> card = OpenTestCard(options);
    card_ = card.get();
    return gpu::MakeBackend(std::move(card), options);
  }

  size_t width_;
  gpu::Gpu* card_ = nullptr;
  Rig rig_{{"Card", std::bind_front(&CodedLayer::Open, this)}, kWidthStep};
  gpu::StagingRing ring_{*card_, rig_->ram()};
  std::vector<ExpertJob> plain_;
  std::vector<CodedExpert> coded_;
};

// A matrix takes 8,160 bytes, and 40 or 48 KiB once it is reordered.
TEST(GpuCoded, ExpertsTakeTurnsInTheScratchMemory) {
  CodedLayer layer(160, 96);
  layer.ExpectThePlainBytes(64 * kKiB, {1, 2, 1, 1, 9, 1, 1, 3, 1, 1, 1, 40});
  layer.ExpectThePlainBytes(384 * kKiB, {33, 34, 35, 1, 36, 2, 70, 33});
}

// A matrix takes 29,920 bytes, and its slabs end within streams.
TEST(GpuCoded, AMatrixThatCrowdsTheScratchMemoryGoesInSlabs) {
  CodedLayer(352, 160).ExpectThePlainBytes(28 * kKiB, {1, 2, 1, 7});
}

TEST(GpuLarge, CodedExpertsOfK3sShape) {
  constexpr size_t kK3ScratchBytes = 216 * kMiB;
  CodedLayer layer(3584, 3072);
  for (const size_t rows : {1, 7, 64, 300})
    layer.ExpectThePlainBytes(kK3ScratchBytes, std::vector<size_t>(rows > 7 ? 16 : 40, rows));
  layer.ExpectThePlainBytes(kK3ScratchBytes, {1, 4000, 2, 33, 1, 32, 129, 8, 500, 1});
  layer.ExpectThePlainBytes(10 * kMiB, {1, 70, 3, 2, 40, 40});
}

TEST(GpuCoded, DamagedExpertsWriteNothingBetweenTheirPlaces) {
  Rig rig(TestCard(), kWidthStep);
  RandomStream random(4, 0);
  for (const size_t groups : {kCodedGroupStep, 2 * kStreamGroups + 3 * kCodedGroupStep}) {
    const Bytes sound = EncodeAtAnySize(DrawExpert(random, groups, 5)).coded;
    std::vector<CodedExpert> experts;
    for (const std::byte fill : {std::byte{0}, std::byte{0x80}, std::byte{0xFF}})
      experts.push_back(rig.PutCoded(Bytes(LeastCodedBytes(groups), fill), groups));
    while (experts.size() < (IsTestCardSoftware() ? 100 : 2000))
      experts.push_back(rig.PutCoded(Damage(random, sound, groups), groups));

    const size_t words = experts.front().plain_bytes() / sizeof(float);
    const size_t step = RoundUp(words, kDeviceAlignment / sizeof(float));
    const Rows places = rig.Poisoned(experts.size() + 2, step, Rig::Layout::kDense);
    rig->DecodeExperts(experts, reinterpret_cast<std::byte*>(places.row(1)));
    HostRows found = rig.Get(places);
    for (size_t i = 1; i <= experts.size(); ++i) {
      EXPECT_FALSE(IsPoison(found(i, words - 1))) << "expert " << i << " was not decoded";
      std::fill_n(&found(i, 0), words, Poison());
    }
    EXPECT_TRUE(std::ranges::all_of(found.values, IsPoison));
  }
}

}  // namespace
}  // namespace deltafin
