#include "compute/memory.h"

#include <set>

#include "base/sizes.h"
#include "support/backends.h"
#include "support/errors.h"

namespace deltafin {
namespace {

class RecordingMapper final : public RamMapper {
 public:
  explicit RecordingMapper(std::set<std::byte*>& mapped, size_t most_bytes)
      : mapped_(mapped), most_bytes_(most_bytes) {}

  bool Map(std::byte* data, size_t bytes) override {
    return bytes <= most_bytes_ && mapped_.insert(data).second;
  }
  void Unmap(std::byte* data) override { mapped_.erase(data); }

 private:
  std::set<std::byte*>& mapped_;
  size_t most_bytes_;
};

TEST(Memory, EveryGpuMapsEachBufferOfRamOrNoneDoes) {
  std::set<std::byte*> first, second;
  Memory memory;
  memory.AddRamMapper(std::make_unique<RecordingMapper>(first, SIZE_MAX));
  memory.AddRamMapper(std::make_unique<RecordingMapper>(second, kMiB));
  {
    const Buffer buffer = memory.ram().Allocate(kMiB, "a slot");
    EXPECT_TRUE(FailsWith(ErrorKind::kOutOfMemory, {"refused", "a ring"},
                          [&] { memory.ram().Allocate(2 * kMiB, "a ring"); }));
    EXPECT_EQ(first, std::set{buffer.data()});
    EXPECT_EQ(second, first);
    EXPECT_EQ(memory.ram().used_bytes(), kMiB);
  }
  EXPECT_TRUE(first.empty() && second.empty());
}

TEST(Memory, BackEndsShareOneRamBudget) {
  const BackendOptions options = {.widest_row = 4096};
  const auto first = CpuTestBackend().make(options);
  const size_t bytes_each = options.memory->ram().used_bytes();
  options.memory->ram().set_budget_bytes(2 * bytes_each);
  const auto second = CpuTestBackend().make(options);
  EXPECT_TRUE(
      FailsWith(ErrorKind::kOutOfMemory, {"--ram"}, [&] { CpuTestBackend().make(options); }));
}

TEST(Memory, AnOverdraftIsRefusedOnceWithAllThatIsNeeded) {
  Memory memory(kMiB);
  MemoryPool& ram = memory.ram();
  ram.AllowOverdraft();
  const Buffer scratch = ram.Allocate(4'096'000, "scratch");
  const Buffer program = ram.Reserve(10'000'000, "the program");
  EXPECT_EQ(ram.spare_bytes(), 0);
  EXPECT_TRUE(FailsWith(ErrorKind::kOutOfMemory, {"this model", "at least 38"},
                        [&] { ram.RequireSpare(20'000'000, "this model"); }));
  EXPECT_FALSE(ram.AllocateIfSpare(1));
}

}  // namespace
}  // namespace deltafin
