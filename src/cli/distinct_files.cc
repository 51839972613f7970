#include "cli/distinct_files.h"

#include <vector>

#include "base/fail.h"

namespace deltafin {
namespace {

namespace fs = std::filesystem;

bool AreOneFile(const fs::path& first, const fs::path& second) {
  std::error_code ignored;
  if (fs::exists(first, ignored))
    return fs::is_regular_file(first, ignored) && fs::equivalent(first, second, ignored);
  const fs::path place = fs::weakly_canonical(fs::absolute(first, ignored), ignored);
  return !place.empty() && place == fs::weakly_canonical(fs::absolute(second, ignored), ignored);
}

void RequireDistinct(const FileFlag& output, const FileFlag& other) {
  if (!output.path || !other.path || !AreOneFile(*output.path, *other.path)) return;
  Fail(ErrorKind::kUsage, "{} would overwrite {}, which {} also names; give it another file",
       output.flag, output.path->string(), other.flag);
}

}  // namespace

void RequireDistinctFiles(std::span<const FileFlag> inputs, std::span<const FileFlag> outputs) {
  std::vector<FileFlag> taken(inputs.begin(), inputs.end());
  for (const FileFlag& output : outputs) {
    for (const FileFlag& other : taken) RequireDistinct(output, other);
    taken.push_back(output);
  }
}

}  // namespace deltafin
