#include "install/checkpoint_doctor.h"

#include <fmt/format.h>

#include "format/checkpoint.h"
#include "format/file_digests.h"
#include "install/inventory.h"

namespace deltafin {

CheckpointReport ExamineCheckpoint(const std::filesystem::path& folder,
                                   const CrewOptions& options) {
  const Checkpoint checkpoint = ReadCheckpoint(folder);
  const std::vector<std::string> all = ListCheckpointFiles(folder, checkpoint);
  CheckpointReport report;
  std::vector<std::string> names;
  std::vector<KnownDigest> expected;
  for (size_t file = 0; file < all.size(); ++file) {
    if (std::optional<KnownDigest> known = FindKnownDigest(folder, all[file])) {
      names.push_back(all[file]);
      expected.push_back(std::move(*known));
      report.checked_bytes += FileStamp::Of(folder / all[file]).bytes;
    } else if (file < checkpoint.table.files.size()) {
      ++report.unchecked_shards;
    }
  }

  Crew crew(options);
  const std::vector<std::string> found = HashFiles(folder, names, Memo::kRenew, crew);
  for (size_t file = 0; file < names.size(); ++file) {
    if (found[file] == expected[file].digest) continue;
    const std::filesystem::path path = folder / names[file];
    report.problems.push_back({path, DescribeWrongDigest(path), expected[file].remedy});
  }
  return report;
}

}  // namespace deltafin
