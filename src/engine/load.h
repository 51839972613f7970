#pragma once

#include <memory>

#include "engine/engine.h"

namespace deltafin {

// Opens the model, chooses the device and sets the budgets.
std::unique_ptr<LoadedModel> LoadModel(const EngineOptions& options);

}  // namespace deltafin
