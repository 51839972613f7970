#pragma once

namespace deltafin {

// The share of a decoded token's experts that a warm cache serves, when it holds `cache_share` of
// all experts. It is for chat, which reuses less than other text, and comes from synthetic routes
// with K3's 16 of 896.
double PredictHitRate(double cache_share);

}  // namespace deltafin
