#pragma once

#include <filesystem>

#include "draft/drafting.h"
#include "runtime/loaded_model.h"

namespace deltafin::draft {

// Opens the drafters that the options call for, for the model at `path`, without reading weights. A
// drafter that is requested but missing, or is unusable, is skipped with a notice. So is an
// installed one that was made for another model; if the options name such a one, this throws
// kUsage.
Drafters OpenDrafters(LoadedModel& model, const std::filesystem::path& path,
                      const DraftOptions& options);

// The model must outlive the result.
DraftSetting SettingOf(LoadedModel& model);

}  // namespace deltafin::draft
