#include "weights/experts/hit_rate.h"

#include <algorithm>
#include <array>
#include <cmath>

namespace deltafin {
namespace {

struct Point {
  double cache_share;
  double hit_rate;
};

// A test compares this table with a simulation of the cache policy.
constexpr std::array<Point, 13> kCurve = {{{0, 0},
                                           {1 / 512.0, 0.07},
                                           {1 / 256.0, 0.12},
                                           {1 / 128.0, 0.20},
                                           {1 / 64.0, 0.31},
                                           {1 / 32.0, 0.44},
                                           {1 / 16.0, 0.57},
                                           {1 / 8.0, 0.69},
                                           {2 / 8.0, 0.81},
                                           {3 / 8.0, 0.88},
                                           {4 / 8.0, 0.92},
                                           {6 / 8.0, 0.975},
                                           {1, 1}}};

}  // namespace

double PredictHitRate(double cache_share) {
  if (!(cache_share > 0)) return 0;
  if (cache_share >= 1) return 1;
  const auto above = std::ranges::upper_bound(kCurve, cache_share, {}, &Point::cache_share);
  const Point& below = above[-1];
  const double way = (cache_share - below.cache_share) / (above->cache_share - below.cache_share);
  return std::lerp(below.hit_rate, above->hit_rate, way);
}

}  // namespace deltafin
