#pragma once

#include <filesystem>

#include "draft/drafting.h"
#include "runtime/loaded_model.h"

namespace deltafin::draft {

// The drafters that the options call for, of the model at that path. It reads no weights. One that
// is asked for and missing, or that is there and will not do, costs a notice.
Drafters OpenDrafters(LoadedModel& model, const std::filesystem::path& path,
                      const DraftOptions& options);

// The model must outlive it.
DraftSetting SettingOf(LoadedModel& model);

}  // namespace deltafin::draft
