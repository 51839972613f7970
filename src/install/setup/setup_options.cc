#include "install/setup_options.h"

#include "base/fail.h"
#include "install/download.h"

namespace deltafin {

CrewOptions SetupOptions::Connections() const {
  return {crew.workers.value_or(kDefaultConnections), crew.cancellation};
}

RepositoryChoice SetupOptions::ChooseRepository() const {
  RepositoryChoice choice = repository.value_or(RepositoryChoice{std::string(kK3Repository)});
  choice.revision = revision.value_or(choice.revision);
  return choice;
}

void SetupOptions::RequireFitFor(const std::optional<HubOrigin>& origin) const {
  if (!origin) {
    if (!repository && !revision && stream != true && !cap_bytes) return;
    Fail(
        ErrorKind::kUsage,
        "a repository, --revision, --stream and --cap are for a store that comes from the hub, and "
        "this one is made from a checkpoint; leave them out, or give --model a new folder");
  }
  if (move)
    Fail(ErrorKind::kUsage, "--move is for a store that is made from a checkpoint; leave it out");
  if (repository && repository->name != origin->repository) {
    Fail(ErrorKind::kUsage, "the store holds {}, not {}; give --model a new folder",
         origin->repository, repository->name);
  }
  const std::string asked = ChooseRepository().revision;
  if (!asked.empty() && asked != origin->revision && asked != origin->commit) {
    Fail(ErrorKind::kUsage,
         "the store holds {} at commit {}, and stays at that; leave out the revision {}, or give "
         "--model a new folder",
         origin->repository, origin->commit, asked);
  }
}

}  // namespace deltafin
