#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "format/config/config.h"
#include "weights/experts/routed_experts.h"

namespace deltafin::measure {

// How often K3's guess of that rank, from 0, is right.
double PublishedPrecision(size_t rank);

// The routes of unrelated synthetic chats, and guesses at them that are right as often as K3's. A
// wrong guess is an expert that the router only just passed over.
class RouteScript {
 public:
  // All is drawn here, so that none of it is timed. It depends on the shapes alone, and the first
  // chat not on their number. With `has_siblings`, a further chat has for each position the routes
  // of another token in the first chat's place.
  RouteScript(const ModelConfig& config, size_t positions, size_t threads, size_t chats = 1,
              bool has_siblings = false);

  size_t sibling_chat() const { return chats_; }

  // top_k experts for each position.
  std::span<const uint32_t> Routes(size_t layer, size_t first, size_t positions,
                                   size_t chat = 0) const;
  std::span<const uint32_t> Guesses(size_t layer, size_t first, size_t positions,
                                    size_t chat = 0) const;

 private:
  std::span<const uint32_t> Part(const std::vector<uint32_t>& all, size_t first, size_t positions,
                                 size_t chat) const;

  size_t top_k_;
  size_t positions_;
  size_t chats_;
  std::vector<std::vector<uint32_t>> routes_, guesses_;  // For each layer.
};

// Stands between passes and their experts. Random routers have no locality, so with
// a script it replaces their choices. They still run, so that their cost counts.
class ForcedRoutes final : public RoutedExperts {
 public:
  // Sequence n follows chat n. Without a script the routers keep their say. The arguments must
  // outlive it.
  ForcedRoutes(RoutedExperts& experts, const RouteScript* script, bool may_guess)
      : experts_(experts), script_(script), may_guess_(may_guess) {}

  // Drafts from that position on are routed as the script's siblings.
  void set_first_wrong_position(std::function<size_t()> find) {
    first_wrong_position_ = std::move(find);
  }

  void Request(const ExpertRequest& request) override;
  bool WantsPrediction() override { return may_guess_ && experts_.WantsPrediction(); }
  void Prefetch(std::span<const uint32_t> predicted) override;
  void SetInputs(Rows inputs) override { experts_.SetInputs(inputs); }
  void Finish(Rows outputs) override { experts_.Finish(outputs); }
  void Abandon() override { experts_.Abandon(); }

 private:
  // The script's routes or predictions, for the rows of the request.
  std::vector<uint32_t> Gather(decltype(&RouteScript::Routes) part, size_t layer) const;

  RoutedExperts& experts_;
  const RouteScript* script_;
  bool may_guess_;
  std::function<size_t()> first_wrong_position_ = [] { return SIZE_MAX; };
  ExpertRequest request_;
  std::vector<uint32_t> routes_;
};

}  // namespace deltafin::measure
