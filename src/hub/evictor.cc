#include "hub/evictor.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <optional>
#include <utility>

#include "base/console.h"
#include "io/watchdog/deadline.h"
#include "store/drives/placement.h"

namespace deltafin::hub {

void Evictor::MakeRoom(uint64_t bytes, const Priority& priority, const store::IndexLock& lock) {
  const store::Store& store = store_.opened();
  // setup may have changed the cap, or may be fetching every expert.
  const store::Manifest manifest = store::ReadStoreManifest(store.folder);
  if (!manifest.is_streamed) return;
  uint64_t excess = CountLackingBytes(bytes);
  if (excess == 0 && !manifest.cap_bytes) return;

  const std::vector<Expert> experts = ListExperts();
  uint64_t held = bytes;
  for (const Expert& expert : experts) held += expert.room_bytes;
  excess = std::max(excess, held - std::min(held, manifest.cap_bytes.value_or(held)));
  if (excess == 0) return;

  std::vector<std::pair<float, const Expert*>> ranked;
  ranked.reserve(experts.size());
  for (const Expert& expert : experts) ranked.emplace_back(priority(expert.number), &expert);
  std::ranges::sort(ranked);
  std::map<size_t, std::optional<io::File>> claims;
  std::map<size_t, std::vector<size_t>> victims;
  for (auto next = ranked.begin(); next != ranked.end() && excess > 0; ++next) {
    const auto [group, item] = next->second->address;
    if (!claims.contains(group)) {
      claims.emplace(group, store::TryToClaimGroup(store.folder, store.groups[group].name(), lock));
    }
    if (!claims.at(group)) continue;
    victims[group].push_back(item);
    excess -= std::min(excess, next->second->room_bytes);
  }
  for (const auto& [group, items] : victims) store_.Drop(group, items, lock);
}

std::vector<Evictor::Expert> Evictor::ListExperts() {
  std::vector<Expert> experts;
  for (size_t group = 0; group < groups_.size(); ++group) {
    if (store_.opened().groups[group].model != store_.opened().main_model()) continue;
    GroupExperts& listed = groups_[group];
    if (std::shared_ptr<const store::GroupIndex> index = store_.Refresh(group);
        index != listed.index) {
      listed = {std::move(index)};
      for (size_t number = 0; number < listed.index->size(); ++number) {
        const store::Item item = listed.index->At(number);
        if (item.kind != store::Item::Kind::kExpert || item.stripes.empty()) continue;
        listed.experts.push_back({{group, number}, item.first, item.room_bytes()});
      }
    }
    experts.insert(experts.end(), listed.experts.begin(), listed.experts.end());
  }
  return experts;
}

// Every expert is shared among the drives alike, so one that goes makes room for one that comes.
uint64_t Evictor::CountLackingBytes(uint64_t bytes) {
  const store::Manifest& manifest = store_.opened().manifest;
  for (const store::StoreDrive& drive : manifest.drives) {
    if (drive.is_missing || io::IsHung(drive.folder) || manifest.PartOn(drive) == 0) continue;
    if (store::QueryDriveSpace(drive.folder, 0).room_bytes >= bytes) continue;
    if (!std::exchange(has_warned_, true)) {
      Notice(fmt::format("{} is full, so new experts take the place of the least used",
                         drive.folder.string()));
    }
    return bytes;
  }
  return 0;
}

}  // namespace deltafin::hub
