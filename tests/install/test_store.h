#pragma once

#include <filesystem>
#include <vector>

#include "support/files.h"

namespace deltafin::install {

// A store in a temporary folder, with a drive for each rate.
class TestStore {
 public:
  TestStore(const std::filesystem::path& checkpoint, const std::vector<double>& gb_s,
            double copies = 0);

  // The nth rate is that of the nth drive, and 0 leaves the drive out.
  void Place(const std::vector<double>& gb_s, double copies);
  std::filesystem::path path() const { return folder_ / "store"; }

 private:
  TempFolder folder_;
  std::filesystem::path checkpoint_;
};

}  // namespace deltafin::install
