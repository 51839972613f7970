#include <gtest/gtest.h>

#include <thread>

#include "io/checksum/checksum.h"
#include "support/errors.h"
#include "support/files.h"
#include "weights/experts/heat_file.h"

namespace deltafin {
namespace {

namespace fs = std::filesystem;
using Uses = std::vector<uint32_t>;

constexpr RoutedShape kShape = {.layers = 1, .experts = 4, .top_k = 2};

TEST(Heat, RecencyRankAndFrequencyEachCount) {
  Heat heat(kShape);
  heat.Record(0, Uses{0, 1, 2, 3});
  EXPECT_GT(heat.Score(0, 2), heat.Score(0, 0));
  EXPECT_GT(heat.Score(0, 2), heat.Score(0, 3));
  heat.Record(0, Uses{1, 0, 1, 0, 1, 0, 1, 2, 1, 3, 1, 3, 1, 3, 1, 3, 1, 3});
  EXPECT_GT(heat.Score(0, 0), heat.Score(0, 2));
}

TEST(Heat, APassOfManyRowsCountsAsItsTokensOneByOne) {
  const Uses routes = {0, 1, 2, 1, 3, 0, 1, 2};
  Heat whole(kShape);
  Heat single(kShape);
  whole.Record(0, routes);
  for (size_t at = 0; at < routes.size(); at += 2)
    single.Record(0, std::span(routes).subspan(at, 2));
  for (size_t expert = 0; expert < 4; ++expert) {
    EXPECT_NEAR(whole.Score(0, expert), single.Score(0, expert), 1e-6);
  }
}

TEST(Heat, EarlierRunsCountButAreNotSavedAgain) {
  Heat heat(kShape);
  heat.Remember(Uses{0, 0, 10, 90});
  heat.Record(0, Uses{0, 1});
  EXPECT_GT(heat.Score(0, 3), heat.Score(0, 2));
  EXPECT_EQ(heat.TakeNewUses(), (Uses{1, 1, 0, 0}));
  EXPECT_EQ(heat.TakeNewUses(), Uses(4));
}

class SavingHeat : public testing::Test {
 protected:
  TempFolder folder;
  HeatFile file{folder / "cache", 7, kShape};
};

TEST_F(SavingHeat, CountsAddUpForEachModelInPrivate) {
  EXPECT_EQ(file.Read(), Uses(4));
  file.Add(Uses{1, 2, 3, 0});
  file.Add(Uses{1, 0, 0, 5});
  EXPECT_EQ(file.Read(), (Uses{2, 2, 3, 5}));
  EXPECT_EQ(HeatFile(folder / "cache", 8, kShape).Read(), Uses(4));
  for (const fs::path& path : {file.path(), file.path().parent_path()}) {
    EXPECT_EQ(fs::status(path).permissions() & ~fs::perms::owner_all, fs::perms::none);
  }
}

TEST_F(SavingHeat, LargeCountsAreHalvedTogether) {
  file.Add(Uses{1 << 20, 4096, 0, 0});
  file.Add(Uses{UINT32_MAX, 0, 0, 8192});
  EXPECT_EQ(file.Read(), (Uses{(1 << 19) + 127, 0, 0, 1}));
}

TEST_F(SavingHeat, WritersAtTheSameTimeLoseNothing) {
  const auto write = [&] {
    for (int i = 0; i < 10; ++i) {
      file.Add(Uses{1, 0, 0, 0});
      EXPECT_GT(file.Read()[0], i);
    }
  };
  std::thread other(write);
  write();
  other.join();
  EXPECT_EQ(file.Read()[0], 20);
}

TEST_F(SavingHeat, EveryFlippedOrMissingByteIsNoticed) {
  file.Add(Uses{1, 2, 3, 4});
  const std::string good = Slurp(file.path());
  for (size_t at = 0; at < good.size(); ++at) {
    std::string flipped = good;
    flipped[at] ^= 2;
    for (const std::string& bad : {flipped, good.substr(0, at)}) {
      Spit(file.path(), bad);
      EXPECT_TRUE(FailsWith(ErrorKind::kCorrupt, {".heat is damaged"}, [&] { file.Read(); })) << at;
    }
  }
  file.Add(Uses{0, 0, 0, 1});
  EXPECT_EQ(file.Read(), (Uses{0, 0, 0, 1}));
}

TEST_F(SavingHeat, ALaterVersionIsLeftAlone) {
  file.Add(Uses(4));
  std::string later("DFINHEAT\2\0\0\0", 12);
  const uint64_t checksum = io::Checksum(later);
  later.append(reinterpret_cast<const char*>(&checksum), sizeof checksum);
  Spit(file.path(), later);
  EXPECT_TRUE(FailsWith(ErrorKind::kUnsupported, {"version 2"}, [&] { file.Add(Uses(4)); }));
  EXPECT_EQ(Slurp(file.path()), later);
}

TEST(Heat, TheRowsOfSequencesThatShareAPassAreEquallyRecent) {
  Heat heat({1, 8, 2});
  const std::vector<RowRun> runs = {{.rows = 1}, {.rows = 2}};
  heat.Record(0, Uses{0, 1, 2, 3, 4, 5}, runs);
  EXPECT_EQ(heat.Score(0, 0), heat.Score(0, 4));
  EXPECT_GT(heat.Score(0, 0), heat.Score(0, 2));
}

}  // namespace
}  // namespace deltafin
