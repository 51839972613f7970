#include "draft/lookup.h"

#include <gtest/gtest.h>

namespace deltafin::draft {
namespace {

using Ids = std::vector<TokenId>;

Ids Continue(const Ids& tokens, size_t most) {
  Ids ids;
  for (const DraftToken& drafted : LookupDrafter().Propose({0, tokens, most}))
    ids.push_back(drafted.token);
  return ids;
}

TEST(Lookup, ItFollowsTheLongestMatchAndOfThoseTheLatest) {
  EXPECT_EQ(Continue({1, 2, 3, 7, 8, 2, 3, 9, 1, 2, 3}, 2), (Ids{7, 8}));
  EXPECT_EQ(Continue({2, 3, 7, 2, 3, 9, 1, 2, 3}, 1), (Ids{9}));
}

TEST(Lookup, ARepeatThatReachesTheEndGoesRound) {
  EXPECT_EQ(Continue({1, 2, 3, 1, 2}, 7), (Ids{3, 1, 2, 3, 1, 2, 3}));
  EXPECT_EQ(Continue({4, 4, 4}, 3), (Ids{4, 4, 4}));
}

TEST(Lookup, OneTokenIsNoMatch) {
  for (const Ids& tokens : {Ids{1}, {1, 1}, {1, 2, 3, 2}}) EXPECT_EQ(Continue(tokens, 3), Ids());
}

}  // namespace
}  // namespace deltafin::draft
