#include "engine/loading/ranks.h"

#include <fmt/format.h>

#include <algorithm>
#include <cstdlib>
#include <thread>

#include "base/console.h"
#include "base/system/machine.h"
#include "cluster/transport.h"
#include "cluster/worker.h"
#include "engine/loading/load.h"
#include "engine/loading/ram_budget.h"
#include "hub/expert_stream.h"

namespace deltafin {
namespace {

// Reads a number that mpirun puts in a rank's environment, or gives 0.
size_t NumberFromLauncher(const char* variable) {
  const char* text = std::getenv(variable);
  return text == nullptr ? 0 : std::strtoul(text, nullptr, 10);
}

// Divides the cores, RAM and VRAM among the ranks on one host, which would each take all of them.
void DivideHost(EngineOptions& options) {
  const size_t ranks = NumberFromLauncher("OMPI_COMM_WORLD_LOCAL_SIZE");
  if (ranks < 2) return;
  if (!options.threads) options.threads = std::max<size_t>(UsableCores() / ranks, 1);
  options.ram_share_bytes = DefaultRamBytes() / ranks;
  // With `auto`, only rank 0 may take a GPU.
  if (options.expert_device.value_or(options.device).is_gpu()) options.ranks_on_gpu = ranks;
}

// Left to itself, mpirun gives each rank one core, or one socket.
void WarnIfBound(const cluster::Link& link) {
  const size_t cores = UsableCores();
  const size_t ranks = NumberFromLauncher("OMPI_COMM_WORLD_LOCAL_SIZE");
  if (NumberFromLauncher("OMPI_MCA_orte_bound_at_launch") == 0 ||
      cores * ranks >= std::thread::hardware_concurrency())
    return;
  Notice(fmt::format("mpirun has bound {} to {} of {} processors; give it --bind-to none",
                     link.NameOf(link.rank()), cores, std::thread::hardware_concurrency()));
}

void Work(EngineOptions& options, const std::function<std::filesystem::path()>& find_model) {
  std::optional<Catalog> catalog;
  std::optional<io::Reader> reader;
  std::unique_ptr<cluster::ExpertHost> host;
  WeightsMark mark;
  try {
    options.model = find_model();
    catalog = hub::OpenModelToRun(options.model);
    mark = MarkWeights(options.model);
    if (!catalog->provenance.caution.empty()) {
      Notice(fmt::format("on {}, {}", options.link->NameOf(options.link->rank()),
                         catalog->provenance.caution));
    }
    reader.emplace(catalog->table, OpenDisk(*catalog, options));
    host = LoadExpertHost(*catalog, *reader, options);
  } catch (const std::exception&) {
    return cluster::SendCurrentFailure(*options.link);
  }
  cluster::RunWorker(*options.link, *host, *reader, mark);
}

}  // namespace

bool TakeRank(EngineOptions& options, const std::function<std::filesystem::path()>& find_model) {
  if (NumberFromLauncher("OMPI_COMM_WORLD_SIZE") > 1) {
    options.link =
        std::make_shared<cluster::Link>(cluster::OpenMpiTransport(), options.rank_timeout_s);
    WarnIfBound(*options.link);
    DivideHost(options);
  }
  if (options.link && options.link->rank() > 0) {
    Work(options, find_model);
    return false;
  }
  options.model = find_model();
  return true;
}

}  // namespace deltafin
