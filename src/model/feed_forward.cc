#include <vector>

#include "model/layer.h"

namespace deltafin {
namespace {

// The dense layer, or the shared experts.
void RunMlp(const Layer& layer, size_t width) {
  const Rows gate = layer.space.feed_forward.gate.Columns(0, width);
  const Rows up = layer.space.feed_forward.up.Columns(0, width);
  layer.Project(Role::kMlpGate, layer.space.in, gate);
  layer.Project(Role::kMlpUp, layer.space.in, up);
  layer.backend.Activate(layer.config.activation, gate, up);
  layer.Project(Role::kMlpDown, gate, layer.space.out);
}

void RunMoe(const Layer& layer, RoutedExperts& experts) {
  const ModelConfig& config = layer.config;
  const Workspace::FeedForward& space = layer.space.feed_forward;
  Backend& backend = layer.backend;
  const Rows x = layer.space.in;
  const bool has_latent = config.expert_latent > 0;

  std::vector<uint32_t> routes(x.count * config.router.top_k);
  std::vector<float> route_weights(routes.size());
  layer.Project(Role::kRouter, x, space.router_logits);
  backend.Route(config.router, space.router_logits, layer.Parameter(Role::kRouterBias), routes,
                route_weights);
  if (layer.request.on_routes) layer.request.on_routes(layer.index, routes);

  const auto while_reading = [&] {
    if (has_latent) layer.Project(Role::kExpertsIn, x, space.expert_in);
    if (config.shared_hidden > 0) {
      RunMlp(layer, config.shared_hidden);
    } else {
      backend.Zero(layer.space.out);
    }
  };
  experts.Run({.layer = layer.index,
               .routes = routes,
               .inputs = has_latent ? space.expert_in : x,
               .outputs = space.expert_outs,
               .meanwhile = while_reading,
               .cancellation = layer.request.cancellation});

  Rows routed = space.expert_sum;
  backend.SumExperts(space.expert_outs, route_weights, routed);
  if (config.expert_latent_norm) {
    backend.RmsNorm(routed, layer.Parameter(Role::kExpertsNorm), config.norm_eps, routed);
  }
  if (has_latent) {
    layer.Project(Role::kExpertsOut, routed, x);  // The input is spent.
    routed = x;
  }
  backend.Add(routed, layer.space.out);
}

}  // namespace

void RunFeedForward(const Layer& layer, RoutedExperts& experts) {
  if (layer.index < layer.config.dense_layers) {
    RunMlp(layer, layer.config.dense_hidden);
  } else {
    RunMoe(layer, experts);
  }
}

}  // namespace deltafin
