#pragma once

#include <memory>
#include <string>
#include <vector>

#include "cluster/dispatch.h"
#include "cluster/expert_host.h"
#include "cluster/handshake.h"
#include "cluster/link.h"

namespace deltafin::cluster {

// The routed experts of all ranks, as rank 0 sees them. Each layer's go to the ranks that hold
// them, and every output comes back on its own, so that the caller's sum has its usual order.
class Cluster final : public RoutedExperts {
 public:
  // Rank 0's own. All but the host must outlive the cluster.
  struct Leader {
    Backend& backend;
    LocalExperts& experts;
    const io::Reader& reader;
    WeightsMark mark;
    // If set, it runs rank 0's share in place of `backend` and `experts`, as beside a GPU.
    std::unique_ptr<ExpertHost> host;
  };
  // Totals since the start.
  struct RankStats {
    std::string host;
    Member member;
    ExpertCounts counts;
    Link::Traffic traffic;  // Rank 0's with it.
  };

  // Throws like Handshake.
  Cluster(std::shared_ptr<Link> link, Leader leader);

  // A rank's own failure is thrown here with its name, and the job can go on. After a rank is lost,
  // every call throws kNetwork.
  void Run(const ExpertCall& call) override;

  // Gives the other ranks the uses that rank 0's heat has remembered.
  void ShareHeat();

  LocalExperts& own_experts() { return leader_.host ? leader_.host->experts() : leader_.experts; }
  const std::string& arithmetic() const { return roll_.arithmetic; }
  uint64_t fingerprint() const { return roll_.fingerprint; }
  bool is_verified() const { return roll_.is_verified; }
  const Link& link() const { return *link_; }
  std::vector<RankStats> Stats() const;

 private:
  // For each rank, the numbers of some experts, in order.
  using Parts = std::vector<std::vector<uint32_t>>;

  Parts Divide(size_t layer, std::span<const uint32_t> routes) const;
  void RunLayer(const ExpertCall& call);
  void RunOwn(const ExpertCall& call, const Parts& parts);
  void SendInputs(Rows inputs, const Parts& parts);
  bool Collect(const ExpertCall& call, double wait_s);
  void Place(const ExpertCall& call, const Outputs& outputs);
  void Learn(size_t rank, size_t layer, const Report& report);
  void CallOffLayer();
  void Send(size_t rank, const Message& message);

  std::shared_ptr<Link> link_;
  Leader leader_;
  const ModelConfig& config_;
  Roll roll_;
  CostTracker costs_;
  std::vector<std::vector<Readiness>> readiness_;  // For each rank and expert, as last reported.
  std::vector<ExpertCounts> counts_;
  std::vector<size_t> awaited_;  // The ranks that owe their last answer to an order.
  size_t placed_ = 0;            // Outputs of this layer.
};

}  // namespace deltafin::cluster
