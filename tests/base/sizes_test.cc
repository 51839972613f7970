#include "base/sizes.h"

#include "base/console.h"
#include "support/errors.h"

namespace deltafin {
namespace {

TEST(Sizes, AreReadAsPeopleWriteThem) {
  EXPECT_EQ(ParseBytes("48G"), 48'000'000'000);
  EXPECT_EQ(ParseBytes("48GB"), 48'000'000'000);
  EXPECT_EQ(ParseBytes("48 gb"), 48'000'000'000);
  EXPECT_EQ(ParseBytes("48gib"), 48 * kGiB);
  EXPECT_EQ(ParseBytes("0.5T"), 500'000'000'000);
  EXPECT_EQ(ParseBytes("500M"), 500'000'000);
  EXPECT_EQ(ParseBytes("4096"), 4096);
  EXPECT_EQ(ParseBytes("0"), 0);
}

TEST(Sizes, AnythingElseIsAUsageError) {
  for (const char* text :
       {"", "G", "-1G", "1.2.3G", "8X", "8GG", "1,5G", "1e3", ".", "9999999999T"}) {
    EXPECT_TRUE(FailsWith(ErrorKind::kUsage, {"48G"}, [&] { ParseBytes(text); })) << text;
  }
}

TEST(Sizes, AreShownToThreeDigits) {
  EXPECT_EQ(FormatBytes(999), "999 B");
  EXPECT_EQ(FormatBytes(17'547'264), "17.5 MB");
  EXPECT_EQ(FormatBytes(999'999'999), "1.00 GB");
  EXPECT_EQ(FormatBytes(1'560'860'324'864), "1.56 TB");
  EXPECT_EQ(FormatDuration(0.421), "0.42 s");
  EXPECT_EQ(FormatDuration(200), "3 min 20 s");
  EXPECT_EQ(FormatDuration(7500), "2 h 05 min");
}

TEST(Progress, GivesTheTimeLeftOnceThereIsARate) {
  EXPECT_EQ(DescribeProgress("Reading", 0.25, "layer 24", 15), "Reading: 25%, layer 24, 45 s left");
  EXPECT_EQ(DescribeProgress("Reading", 0, "layer 1", 15), "Reading: 0%, layer 1");
}

}  // namespace
}  // namespace deltafin
