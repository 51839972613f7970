#include "install/setup/setup_options.h"

#include "base/fail.h"
#include "install/setup/download.h"

namespace deltafin::install {

std::vector<std::filesystem::path> SetupOptions::ListSources() const {
  std::vector<std::filesystem::path> sources = imports;
  if (from) sources.insert(sources.begin(), *from);
  return sources;
}

WorkerOptions SetupOptions::Connections() const {
  return {workers.workers.value_or(kDefaultConnections), workers.cancellation};
}

hub::RepositoryChoice SetupOptions::ChooseRepository() const {
  hub::RepositoryChoice choice =
      repository.value_or(hub::RepositoryChoice{std::string(hub::kK3Repository)});
  choice.revision = revision.value_or(choice.revision);
  return choice;
}

void SetupOptions::RequireFitFor(const std::optional<store::HubOrigin>& origin) const {
  if (!origin) {
    if (!repository && !revision && stream != true && !cap_bytes) return;
    Fail(
        ErrorKind::kUsage,
        "a repository, --revision, --stream and --cap are for a store that comes from the hub, and "
        "this one is made from a checkpoint; leave them out, or give --model a new folder");
  }
  if (move)
    Fail(ErrorKind::kUsage,
         "--move is for a store that is made from a checkpoint or an import; leave it out");
  if (repository && !hub::IsSameRepository(repository->name, origin->repository)) {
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

void SetupOptions::RequireFitForStored(const store::StoredModel& model) const {
  if (!model.imported && imports.empty()) return RequireFitFor(model.hub);
  if (!model.is_filled_by_item()) {
    Fail(ErrorKind::kUsage,
         "the store is made from a checkpoint, and takes no import; give --model a new folder");
  }
  SetupOptions without_move = *this;
  without_move.move = false;
  if (model.hub) without_move.RequireFitFor(model.hub);
}

}  // namespace deltafin::install
