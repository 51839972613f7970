#include "install/test_store.h"

#include <string>

#include "install/setup/installer.h"

namespace deltafin::install {

TestStore::TestStore(const std::filesystem::path& checkpoint, const std::vector<double>& gb_s,
                     double copies, ExpertChoice experts)
    : checkpoint_(checkpoint) {
  Place(gb_s, copies, experts);
}

void TestStore::Place(const std::vector<double>& gb_s, double copies,
                      std::optional<ExpertChoice> experts) {
  SetupOptions options = {
      .store = path(), .from = checkpoint_, .copies = copies, .experts = experts};
  for (size_t drive = 0; drive < gb_s.size(); ++drive) {
    if (gb_s[drive] > 0) options.drives.push_back({folder_ / std::to_string(drive), gb_s[drive]});
  }
  Installer(options).Run();
}

void TestStore::Recode(ExpertChoice experts) const {
  Installer({.store = path(), .experts = experts}).Run();
}

}  // namespace deltafin::install
