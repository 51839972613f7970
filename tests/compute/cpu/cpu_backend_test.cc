#include <gtest/gtest.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <bit>
#include <cfenv>

#include "base/sizes.h"
#include "compute/rig.h"
#include "compute/twins.h"
#include "support/errors.h"

namespace deltafin {
namespace {

std::unique_ptr<Backend> MakeCpu(const BackendOptions& options, const std::string& target = "") {
  return MakeBackend(Device::Cpu(target), options);
}

// A copy of some bytes that ends where an unreadable page begins.
class FencedBytes {
 public:
  explicit FencedBytes(std::span<const std::byte> bytes) {
    const size_t page = sysconf(_SC_PAGESIZE);
    const size_t readable = RoundUp(bytes.size(), page);
    size_ = readable + page;
    pages_ = mmap(nullptr, size_, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    DELTAFIN_ASSERT(pages_ != MAP_FAILED);
    DELTAFIN_ASSERT(readable == 0 || mprotect(pages_, readable, PROT_READ | PROT_WRITE) == 0);
    data_ = static_cast<std::byte*>(pages_) + readable - bytes.size();
    std::ranges::copy(bytes, data_);
  }
  FencedBytes(const FencedBytes&) = delete;
  FencedBytes& operator=(const FencedBytes&) = delete;
  ~FencedBytes() { munmap(pages_, size_); }

  const std::byte* data() const { return data_; }

 private:
  void* pages_;
  size_t size_;
  std::byte* data_;
};

TEST(CpuBackend, TakesTheBestTargetUnlessOneIsNamed) {
  const std::vector<std::string> targets = CpuTargets();
  ASSERT_FALSE(targets.empty());
  EXPECT_EQ(MakeCpu({.threads = 2})->Describe(), "cpu (" + targets.front() + ", 2 threads)");
  EXPECT_EQ(MakeCpu({.memory = std::make_shared<Memory>(kGiB)}, targets.back())->Describe(),
            "cpu (" + targets.back() + ", 1 thread)");
}

TEST(CpuBackend, ListsTheTargetsWhenOneIsUnknown) {
  EXPECT_TRUE(FailsWith(ErrorKind::kUsage, {"\"MMX\"", CpuTargets().front(), CpuTargets().back()},
                        [] { MakeCpu({.threads = 2}, "MMX"); }));
}

TEST(CpuBackend, TakesItsScratchFromTheBudget) {
  const auto scratch_bytes = [](size_t widest_row) {
    return MakeCpu({.memory = std::make_shared<Memory>(kGiB), .widest_row = widest_row})
        ->pool()
        .used_bytes();
  };
  EXPECT_LT(scratch_bytes(512), kMiB);
  EXPECT_LT(scratch_bytes(55296), 32 * kMiB);
  EXPECT_TRUE(FailsWith(ErrorKind::kOutOfMemory, {"scratch", "--ram"}, [] {
    MakeCpu({.memory = std::make_shared<Memory>(kMiB), .widest_row = 55296});
  }));
}

using CpuTarget = BackendTest;

TEST_P(CpuTarget, NeverReadsPastTheEndOfTheWeights) {
  RandomData random;
  Rig rig(GetParam(), 96);
  for (const Encoding encoding :
       {Encoding::kBf16, Encoding::kMxfp4, Encoding::kPacked, Encoding::kInt8}) {
    for (const size_t rows : {1, 48, 53}) {
      const HostMatrix weights = random.Matrix({encoding, rows, 96});
      const FencedBytes values(weights.values);
      const FencedBytes scales(weights.scales);
      for (const size_t inputs : {1, 3, 8, 27}) {
        const HostRows x = random.Rows(inputs, 96);
        const Rows out = rig.Poisoned(inputs, rows);
        rig->MatMul({weights.shape, values.data(), scales.data()}, rig.Put(x), out);
        EXPECT_TRUE(Matches(rig.Get(out), twin::MatMul(weights, x)));
      }
    }
  }
}

TEST_P(CpuTarget, NeitherUsesNorChangesTheCallersFloatingPointMode) {
  if (GetParam().name == kScalarTarget) GTEST_SKIP() << "the reference sets no mode";
  RandomData random;
  const HostMatrix weights = random.Matrix({Encoding::kBf16, 500, 256});
  const HostRows x = random.Rows(9, 256);
  for (const size_t threads : {1, 3}) {
    const auto multiply = [&] {
      Rig rig(GetParam(), 256, threads);  // Its threads inherit the caller's mode.
      const Rows out = rig.Poisoned(9, 500);
      rig->MatMul(rig.Put(weights), rig.Put(x), out);
      return rig.Get(out);
    };
    const HostRows expected = multiply();
    std::fesetround(FE_UPWARD);
    const HostRows found = multiply();
    const volatile float one = 1;
    const volatile float above_one = one + 0x1p-40f;
    std::fesetround(FE_TONEAREST);
    EXPECT_TRUE(SameBytes(found, expected));
    EXPECT_GT(above_one, 1) << "the caller no longer rounds upwards";

    const volatile float subnormal = 0x1p-140f;
    EXPECT_EQ(std::bit_cast<uint32_t>(subnormal / 2), 1U << 8) << "the caller now flushes";
  }
}

RUN_ON_EVERY_BACKEND(CpuTarget);

}  // namespace
}  // namespace deltafin
