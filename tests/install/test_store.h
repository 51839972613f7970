#pragma once

#include <filesystem>
#include <optional>
#include <vector>

#include "install/setup/setup_options.h"
#include "support/files.h"

namespace deltafin::install {

// A store in a temporary folder, with a drive for each rate.
class TestStore {
 public:
  TestStore(const std::filesystem::path& checkpoint, const std::vector<double>& gb_s,
            double copies = 0, ExpertChoice experts = ExpertChoice::kPlain);

  // The nth rate is that of the nth drive, and 0 leaves the drive out.
  void Place(const std::vector<double>& gb_s, double copies,
             std::optional<ExpertChoice> experts = {});
  // Recodes the store, without its checkpoint.
  void Recode(ExpertChoice experts) const;
  std::filesystem::path path() const { return folder_ / "store"; }

 private:
  TempFolder folder_;
  std::filesystem::path checkpoint_;
};

}  // namespace deltafin::install
