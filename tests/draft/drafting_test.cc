// The controller, on a machine that exists only as a clock and a formula.

#include "draft/drafting.h"

#include <gtest/gtest.h>

#include <cmath>

#include "base/error.h"
#include "base/random.h"
#include "plan/pass_time.h"

namespace deltafin::draft {
namespace {

constexpr RouterShape kRouter = {896, 16};
constexpr size_t kVocab = 1 << 20;

bool IsRight(size_t position, double acceptance) {
  return RandomStream(position, 0).NextUniform() < acceptance;
}

// The right token is its position.
struct FakeDrafter final : Drafter {
  explicit FakeDrafter(double* clock) : now_s(clock) {}

  std::string name() const override { return "the fake"; }
  Proposal Propose(const DraftText& text) override {
    if (fails) throw Error(ErrorKind::kIo, "its drive is gone");
    if (!std::exchange(is_loaded, true)) {
      *now_s += loading_s;
      ++loads;
    }
    *now_s += proposing_s;
    ++proposals;
    Proposal proposal;
    for (size_t at = text.tokens.size(); proposal.size() < text.most; ++at) {
      const bool is_right = IsRight(at, acceptance(at));
      proposal.push_back({static_cast<TokenId>(is_right ? at : 0), 0.8});
    }
    return proposal;
  }
  size_t held_bytes() const override { return is_loaded ? 1 : 0; }
  bool Unload() override { return std::exchange(is_loaded, false); }

  double* now_s;
  std::function<double(size_t position)> acceptance;
  double loading_s = 0;
  double proposing_s = 0;
  bool fails = false;
  bool is_loaded = false;
  size_t loads = 0;
  size_t proposals = 0;
};

class Controller : public testing::Test {
 protected:
  FakeDrafter& Add(double acceptance) {
    auto drafter = std::make_unique<FakeDrafter>(&now_s);
    drafter->acceptance = [acceptance](size_t /*position*/) { return acceptance; };
    fakes.push_back(drafter.get());
    drafters.push_back(std::move(drafter));
    return *fakes.back();
  }

  // A plain pass takes a second, of which `share` grows with the experts.
  double Cost(size_t rows) const {
    return 1 + share * (plan::ExpectDistinctExperts(kRouter, rows) / kRouter.top_k - 1);
  }

  // Against no drafter.
  double Gain(size_t count) {
    if (drafting.empty())
      drafting = {std::move(drafters),
                  {},
                  {kRouter, kVocab, [this] { return now_s; },
                   [this](size_t /*bytes*/) { return holding; }}};
    const double start_s = now_s;
    double plain_s = 0;
    for (const size_t end = tokens.size() + count; tokens.size() < end;) {
      const DraftText text = {0, tokens, end - tokens.size() - 1};
      const std::vector<TokenId> drafts =
          drafting.Choose({&text, 1}, [](const MemoryNeed& /*need*/) { return true; })[0];
      const size_t rows = drafts.size() + 1;
      const double held = std::ranges::count_if(fakes, &FakeDrafter::is_loaded) * holding;
      const double noise = 0.85 + 0.3 * random.NextUniform();
      const double seconds = Cost(rows) * (1 + held) * noise;
      now_s += seconds;
      drafting.RecordPass({&rows, 1}, seconds);
      for (size_t i = 0; i < rows && (i == 0 || drafts[i - 1] == tokens.back()); ++i) {
        tokens.push_back(static_cast<TokenId>(tokens.size()));
        plain_s += noise;
      }
      drafted += drafts.size();
    }
    return plain_s / (now_s - start_s);
  }

  // With hindsight, on the same luck.
  double BestGain(double acceptance, size_t count) const {
    double best = 1;
    for (size_t rows = 2; rows <= 64; ++rows) {
      size_t done = 0;
      double seconds = 0;
      for (; done < count; seconds += Cost(rows)) {
        const size_t end = done++ + rows;
        while (done < end && IsRight(done, acceptance)) ++done;
      }
      best = std::max(best, done / seconds);
    }
    return best;
  }

  double now_s = 0;
  double share = 1;
  double holding = 0;
  RandomStream random{1, 1};
  std::vector<TokenId> tokens = {0};
  size_t drafted = 0;
  Drafters drafters;
  std::vector<FakeDrafter*> fakes;
  Drafting drafting;
};

class AtAcceptance : public Controller,
                     public testing::WithParamInterface<std::tuple<double, double>> {};

TEST_P(AtAcceptance, ItGetsNearTheBestFixedWidth) {
  const double acceptance = std::get<0>(GetParam());
  share = std::get<1>(GetParam());
  Add(acceptance);
  EXPECT_GT(Gain(2000), std::max(0.9 * BestGain(acceptance, 2000), 0.975))
      << BestGain(acceptance, 2000);
}

INSTANTIATE_TEST_SUITE_P(Controller, AtAcceptance,
                         testing::Combine(testing::Values(0.5, 0.8, 0.99),
                                          testing::Values(0.3, 1.2, 3.0)));

TEST_F(Controller, ADrafterThatIsAlwaysWrongIsNeverUsedAndGivesItsMemoryBack) {
  FakeDrafter& drafter = Add(0);
  drafter.loading_s = 2;
  drafter.proposing_s = 0.01;
  holding = 0.06;
  share = 0.3;
  EXPECT_GT(Gain(256), 0.97);
  EXPECT_EQ(drafted, 0);
  EXPECT_FALSE(drafter.is_loaded);
}

TEST_F(Controller, ItTriesAgainAfterBackingOff) {
  FakeDrafter& drafter = Add(0);
  drafter.acceptance = [](size_t position) { return position < 100 ? 0 : 0.99; };
  holding = 0.05;
  Gain(100);
  ASSERT_FALSE(drafter.is_loaded);
  EXPECT_GT(Gain(500), 1.4);
  EXPECT_EQ(drafter.loads, 2);
}

TEST_F(Controller, ATextThatTurnsUnforeseeableCostsAboutOneWidePass) {
  Add(0).acceptance = [](size_t position) { return position < 500 ? 1 : 0; };
  Gain(499);
  const size_t before = drafted;
  Gain(200);
  EXPECT_LE(drafted - before, 2 * kMostDrafts);
}

TEST_F(Controller, MemoryAndTimeCountAgainstADrafter) {
  FakeDrafter& slow = Add(0.95);
  slow.proposing_s = 3;
  FakeDrafter& poor = Add(0.4);
  FakeDrafter& good = Add(0.9);
  holding = 0.03;
  share = 0.5;
  EXPECT_GT(Gain(300), 1.5);
  EXPECT_LT(slow.proposals, good.proposals / 10);
  EXPECT_LT(poor.proposals, good.proposals / 2);
  EXPECT_EQ(good.loads, 1);
}

TEST_F(Controller, AFailingDrafterIsGivenUpWithOneNotice) {
  Add(1).fails = true;
  testing::internal::CaptureStderr();
  Gain(20);
  EXPECT_EQ(testing::internal::GetCapturedStderr(),
            "deltafin: going on without the fake: its drive is gone\n");
}

}  // namespace
}  // namespace deltafin::draft
