#include "weights/experts/hit_rate.h"

#include <algorithm>
#include <array>
#include <cmath>

namespace deltafin {
namespace {

struct Point {
  double cache_share;
  double chat_hit_rate;
  double varied_hit_rate;
};

// A test compares this table with a simulation of the cache policy.
constexpr std::array<Point, 13> kCurve = {{{0, 0, 0},
                                           {1 / 512.0, 0.07, 0.055},
                                           {1 / 256.0, 0.12, 0.095},
                                           {1 / 128.0, 0.20, 0.155},
                                           {1 / 64.0, 0.31, 0.245},
                                           {1 / 32.0, 0.44, 0.365},
                                           {1 / 16.0, 0.57, 0.505},
                                           {1 / 8.0, 0.69, 0.655},
                                           {2 / 8.0, 0.81, 0.795},
                                           {3 / 8.0, 0.88, 0.87},
                                           {4 / 8.0, 0.92, 0.915},
                                           {6 / 8.0, 0.975, 0.975},
                                           {1, 1, 1}}};

}  // namespace

double PredictHitRate(double cache_share, Routes routes) {
  if (!(cache_share > 0)) return 0;
  if (cache_share >= 1) return 1;
  const auto above = std::ranges::upper_bound(kCurve, cache_share, {}, &Point::cache_share);
  const Point& below = above[-1];
  const double way = (cache_share - below.cache_share) / (above->cache_share - below.cache_share);
  const auto rate = routes == Routes::kChat ? &Point::chat_hit_rate : &Point::varied_hit_rate;
  return std::lerp(below.*rate, (*above).*rate, way);
}

}  // namespace deltafin
