#include "engine/planning/expert_choice.h"

#include <gmock/gmock.h>

#include "measure/synth/synth.h"

namespace deltafin {
namespace {

using testing::HasSubstr;

// A CPU whose one drive reads that fast, and a model with K3's widths.
PlanRequest RequestFor(double drive_gb_s, ExpertForm present) {
  PlanRequest request = {
      .config_json = measure::SyntheticK3Config({}),
      .machine = ParseMachine(R"({"ram": {"size": "64G", "gb_s": 200}, "cpu": {"f32_tflops": 1}})",
                              "the test's machine"),
      .present_experts = present};
  request.machine->drives = {{"drive", drive_gb_s}};
  return request;
}

TEST(ExpertChoice, NearATieAStoreKeepsItsForm) {
  const auto first_plain_rate = [](ExpertForm present) {
    double coded_gb_s = 1;
    double plain_gb_s = 65;
    while (plain_gb_s - coded_gb_s > 0.1) {
      const double gb_s = (coded_gb_s + plain_gb_s) / 2;
      const bool is_coded = ChooseExpertForm(RequestFor(gb_s, present)).form == ExpertForm::kCoded;
      (is_coded ? coded_gb_s : plain_gb_s) = gb_s;
    }
    return plain_gb_s;
  };
  EXPECT_GT(first_plain_rate(ExpertForm::kCoded), 1.02 * first_plain_rate(ExpertForm::kPlain));
}

TEST(ExpertChoice, AMachineThatCannotBePlannedForLeavesTheFormAsItIs) {
  for (const ExpertForm present : {ExpertForm::kPlain, ExpertForm::kCoded}) {
    PlanRequest request = RequestFor(0.1, present);
    request.engine.ram_bytes = kMiB;
    const plan::FormChoice choice = ChooseExpertForm(request);
    EXPECT_EQ(choice.form, present);
    EXPECT_THAT(choice.reason, HasSubstr("cannot compare both forms"));
  }
}

}  // namespace
}  // namespace deltafin
