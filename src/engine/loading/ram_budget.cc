#include "engine/loading/ram_budget.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/console.h"
#include "base/memory_pool.h"
#include "base/sizes.h"
#include "base/system/machine.h"

namespace deltafin {
namespace {

size_t LessMargin(size_t attainable_bytes) {
  return attainable_bytes - DefaultMarginBytes(attainable_bytes);
}

size_t ChooseBytes(const EngineOptions& options, size_t attainable_bytes) {
  if (!options.ram_bytes) return options.ram_share_bytes.value_or(DefaultRamBytes());
  if (*options.ram_bytes <= attainable_bytes) return *options.ram_bytes;
  return options.ram_share_bytes.value_or(LessMargin(attainable_bytes));
}

}  // namespace

size_t AttainableRamBytes() { return AvailableMemoryBytes() + ResidentBytes(); }

size_t DefaultRamBytes() {
  return std::min(LessMargin(AttainableRamBytes()), MostDefaultRamBytes());
}

RamBudget::RamBudget(const EngineOptions& options)
    : asked_bytes_(options.ram_bytes),
      attainable_bytes_(AttainableRamBytes()),
      bytes_(ChooseBytes(options, attainable_bytes_)),
      shares_gpu_(options.ranks_on_gpu > 1) {}

void RamBudget::NoticeIfLowered(const MemoryPool* ram) const {
  if (!asked_bytes_) {
    // The ranks of a job expect to share.
    if (ram != nullptr && ram->is_capped_by_others() && !shares_gpu_) {
      Notice(fmt::format("using only {} of RAM, because {}", FormatBytes(ram->budget_bytes()),
                         ram->cap_reason()));
    }
    return;
  }
  if (ram != nullptr && !ram->cap_reason().empty()) {
    Notice(fmt::format("--ram {} is more than the GPU allows; using {}, because {}",
                       FormatBytes(*asked_bytes_), FormatBytes(ram->budget_bytes()),
                       ram->cap_reason()));
  } else if (bytes_ < *asked_bytes_) {
    Notice(fmt::format(
        "--ram {} is more than the {} available; using {}, because paging is far slower",
        FormatBytes(*asked_bytes_), FormatBytes(attainable_bytes_), FormatBytes(bytes_)));
  }
}

}  // namespace deltafin
