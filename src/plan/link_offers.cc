#include "plan/link_offers.h"

#include <algorithm>

#include "weights/sharing/split.h"
#include "weights/spine/spine_pieces.h"

namespace deltafin::plan {
namespace {

std::vector<LinkShares> BalanceLayers(const ModelConfig& config, const Residency& residency,
                                      const PassRoles& roles, const PassOutline& pass,
                                      const ExpertWork& experts) {
  std::vector<LinkShares> shares(config.layers() + 1);
  if (roles.cpu == nullptr) return shares;
  std::vector<RamWork> layers(
      shares.size(), {.experts = {experts.from_ram * experts.layout.bytes / roles.links_bytes_s,
                                  experts.Run(*roles.cpu, experts.from_ram)},
                      .read_s = experts.reads * experts.read_s});
  for (const Residency::Placement& piece : residency.pieces) {
    if (roles.IsInVram(piece)) continue;
    RamWork& layer = layers[piece.id.layer];
    Cost& cost = IsOverlapped(config, piece.id) ? layer.overlapped : layer.exposed;
    cost.link_s += piece.used.bytes() / roles.links_bytes_s;
    cost.cpu_s += roles.cpu->Multiply(piece.used, RowsFor(piece.id, pass));
  }
  std::ranges::transform(layers, shares.begin(), Balance);
  return shares;
}

}  // namespace

LinkOffers OfferToLinks(const ModelConfig& config, const Residency& residency,
                        const PassRoles& roles, const PassOutline& pass,
                        const ExpertWork& experts) {
  const std::vector<LinkShares> layers = BalanceLayers(config, residency, roles, pass, experts);
  LinkOffers offers;
  for (const Residency::Placement& piece : residency.pieces) {
    double share = IsOverlapped(config, piece.id) ? layers[piece.id.layer].overlapped : 1;
    if (roles.IsInVram(piece)) share = pass.is_first ? 1 : 0;
    offers.shares.push_back(roles.cards > 0 ? share : 0);
  }
  for (const LinkShares& layer : layers)
    offers.experts.push_back(std::max(layer.experts * experts.from_ram, experts.kept_in_vram));
  return offers;
}

}  // namespace deltafin::plan
