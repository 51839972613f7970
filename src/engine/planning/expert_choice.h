#pragma once

#include "engine/loading/plan.h"

namespace deltafin {

// What `--experts auto` means for a store of the request's `config_json` on its `drives`. It needs
// no weights, takes a few seconds, and times nothing for a model whose experts cannot gain. It
// throws only for a bad config: if the machine cannot be planned for, the present form stays.
plan::FormChoice ChooseExpertForm(const PlanRequest& request);

}  // namespace deltafin
