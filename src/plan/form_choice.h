#pragma once

// Whether a machine is faster with coded experts. They are fewer bytes on the drives, in the caches
// and over the links, but each use decodes one, on processors that have other work. So it is not
// enough to decode faster than the drives read, and forecasts of both forms decide.

#include <exception>
#include <optional>
#include <string>

#include "open/expert_form.h"
#include "plan/projection.h"

namespace deltafin::plan {

struct FormChoice {
  ExpertForm form = ExpertForm::kPlain;
  std::string reason;  // Whole sentences, which also name the form.
};

// The choice for a model whose experts cannot gain on any machine. Otherwise nothing.
std::optional<FormChoice> ChooseFormUntimed(const Catalog& catalog);

// The choice for the machine on which `timed` was forecast for `job`. Its processors need the rates
// of both forms. The job's prompt and context have no say, since a store serves all. Coded experts
// are taken for a clear gain, and given up only for a loss, so that noise does not recode a store.
FormChoice ChooseForm(const Forecast& timed, const Job& job, ExpertForm present);

// The choice if the forecasts have failed.
FormChoice KeepForm(ExpertForm present, const std::exception& failure);

// Whether a token with coded experts gains more than the forecasts' errors could explain, and a
// request loses nothing.
bool IsCodingAClearGain(const Forecast& plain, const Forecast& coded);

}  // namespace deltafin::plan
