#include "base/strings.h"

#include <gtest/gtest.h>

namespace deltafin {
namespace {

TEST(Counted, IsPluralButForOne) {
  EXPECT_EQ(Counted(0, "token"), "0 tokens");
  EXPECT_EQ(Counted(1, "token"), "1 token");
  EXPECT_EQ(Counted(1, "pass"), "1 pass");
  EXPECT_EQ(Counted(21, "pass"), "21 passes");
}

}  // namespace
}  // namespace deltafin
