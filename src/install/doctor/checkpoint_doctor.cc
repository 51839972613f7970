#include "install/doctor/checkpoint_doctor.h"

#include "format/checkpoint/checkpoint.h"
#include "format/checkpoint/file_digests.h"
#include "install/setup/inventory.h"

namespace deltafin::install {

CheckpointReport ExamineCheckpoint(const std::filesystem::path& folder,
                                   const WorkerOptions& options) {
  const Checkpoint checkpoint = ReadCheckpoint(folder);
  const std::vector<std::string> all = ListCheckpointFiles(folder, checkpoint);
  CheckpointReport report;
  std::vector<std::string> names;
  std::vector<KnownDigest> expected;
  for (size_t file = 0; file < all.size(); ++file) {
    if (std::optional<KnownDigest> known = FindKnownDigest(folder, all[file])) {
      names.push_back(all[file]);
      expected.push_back(std::move(*known));
      report.checked_bytes += io::FileStamp::Of(folder / all[file]).bytes;
    } else if (file < checkpoint.table.files.size()) {
      ++report.unchecked_shards;
    }
  }

  WorkerPool workers(options);
  const std::vector<std::string> found = HashFiles(folder, names, Memo::kRenew, workers);
  for (size_t file = 0; file < names.size(); ++file) {
    if (found[file] == expected[file].digest) continue;
    const std::filesystem::path path = folder / names[file];
    report.problems.push_back({path, DescribeWrongDigest(path), expected[file].remedy});
  }
  return report;
}

}  // namespace deltafin::install
