#pragma once

#include <memory>

#include "draft/drafting.h"
#include "engine/loading/saved_heat.h"
#include "engine/prefix_cache/prefix_cache.h"

namespace deltafin {

// What an Engine is assembled from. Only the model is required, and the other parts refer to it.
struct EngineParts {
  std::unique_ptr<LoadedModel> model;
  size_t parallel = 1;  // The most sequences that share a pass.
  draft::Drafting drafting;
  std::unique_ptr<PrefixCache> prefixes;
  std::unique_ptr<SavedHeat> saved_heat;
  EngineOptions options;  // What the model was loaded with. Images need its path.
};

// Opens the parts that the options call for, and gives the notices that go with loading.
EngineParts OpenEngineParts(std::unique_ptr<LoadedModel> loaded, const EngineOptions& options);

}  // namespace deltafin
