#pragma once

#include <optional>

#include "base/error.h"
#include "engine/options.h"
#include "weights/experts/heat_file.h"

namespace deltafin {

class LocalExperts;

// Carries the experts' heat from run to run. Trouble with the file gives one notice, and no error.
class SavedHeat {
 public:
  // Hands what was saved to `experts`, which must outlive this.
  SavedHeat(const EngineOptions& options, LocalExperts& experts);

  // Adds the uses since the last call.
  void Save();

 private:
  void GiveUp(const Error& cause);

  Heat& heat_;
  std::optional<HeatFile> file_;
};

}  // namespace deltafin
