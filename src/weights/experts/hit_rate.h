#pragma once

namespace deltafin {

// Two models of how K3 routes text. A chat's reuses more experts than varied text's, and the truth
// likely lies between them.
enum class Routes { kChat, kVaried };
inline const char* NameOf(Routes routes) { return routes == Routes::kChat ? "chat" : "varied"; }

// The share of a decoded token's experts that a warm cache serves, when it holds `cache_share` of
// all experts. It comes from synthetic routes with K3's 16 of 896.
double PredictHitRate(double cache_share, Routes routes = Routes::kChat);

}  // namespace deltafin
