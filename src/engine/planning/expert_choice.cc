#include "engine/planning/expert_choice.h"

#include <exception>

#include "base/system/machine.h"
#include "open/nominal_catalog.h"

namespace deltafin {

plan::FormChoice ChooseExpertForm(const PlanRequest& request) {
  const Catalog catalog = MakeNominalCatalog(request.config_json, "config.json");
  if (std::optional<plan::FormChoice> choice = plan::ChooseFormUntimed(catalog)) return *choice;
  plan::FormChoice choice;
  try {
    choice = MakePlan(request).form_choice;
  } catch (const std::exception& error) {
    choice = plan::KeepForm(request.present_experts, error);
  }
  ReturnFreedMemory();
  return choice;
}

}  // namespace deltafin
