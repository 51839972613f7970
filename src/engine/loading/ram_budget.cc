#include "engine/loading/ram_budget.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/console.h"
#include "base/memory_pool.h"
#include "base/sizes.h"
#include "base/system/machine.h"

namespace deltafin {

size_t AttainableRamBytes() { return AvailableMemoryBytes() + ResidentBytes(); }

size_t DefaultRamBytes() {
  const size_t attainable = AttainableRamBytes();
  return std::min(attainable - DefaultMarginBytes(attainable), MostDefaultRamBytes());
}

RamBudget::RamBudget(const EngineOptions& options)
    : asked_bytes_(options.ram_bytes),
      attainable_bytes_(AttainableRamBytes()),
      bytes_(asked_bytes_ && *asked_bytes_ <= attainable_bytes_
                 ? *asked_bytes_
                 : options.ram_share_bytes.value_or(DefaultRamBytes())) {}

void RamBudget::NoticeIfLowered(const MemoryPool* ram) const {
  if (!asked_bytes_) return;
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
