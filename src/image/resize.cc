#include "image/resize.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "base/error.h"

namespace deltafin::image {
namespace {

constexpr int kWeightBits = 22;
constexpr int32_t kHalf = 1 << (kWeightBits - 1);

// The consecutive inputs that make one output, along one axis.
struct Taps {
  size_t first = 0;
  std::vector<int32_t> weights;
};

// The order of operations here and in PlanTaps decides how weights round, so it is Pillow's.
double Bicubic(double distance) {
  const double t = std::abs(distance);
  if (t < 1) return (1.5 * t - 2.5) * t * t + 1;
  return t < 2 ? (((t - 5) * t + 8) * t - 4) * -0.5 : 0;
}

std::vector<Taps> PlanTaps(size_t inputs, size_t outputs) {
  const double ratio = static_cast<double>(inputs) / outputs;
  const double inverse = 1 / ratio;
  std::vector<Taps> plan(outputs);
  std::vector<double> exact;
  for (size_t output = 0; output < outputs; ++output) {
    const double centre = (output + 0.5) * ratio;
    const auto first = static_cast<size_t>(std::max(0.0, centre - 2 * ratio + 0.5));
    const auto end = static_cast<size_t>(std::min<double>(inputs, centre + 2 * ratio + 0.5));
    exact.clear();
    for (size_t i = first; i < end; ++i) exact.push_back(Bicubic((i - centre + 0.5) * inverse));
    const double total = std::accumulate(exact.begin(), exact.end(), 0.0);
    plan[output] = {first, std::vector<int32_t>(exact.size())};
    std::ranges::transform(exact, plan[output].weights.begin(), [&](double weight) {
      return static_cast<int32_t>(std::lround(weight / total * (1 << kWeightBits)));
    });
  }
  return plan;
}

uint8_t ToByte(int32_t sum) { return std::clamp((sum + kHalf) >> kWeightBits, 0, 255); }

template <size_t kChannels>
void ShrinkRow(const uint8_t* row, const std::vector<Taps>& plan, uint8_t* out) {
  for (const Taps& taps : plan) {
    std::array<int32_t, kChannels> sums = {};
    const uint8_t* in = row + taps.first * kChannels;
    for (const int32_t weight : taps.weights) {
#pragma GCC unroll 4
      for (int32_t& sum : sums) sum += weight * *in++;
    }
    for (const int32_t sum : sums) *out++ = ToByte(sum);
  }
}

void ShrinkWidth(Bitmap& image, size_t width) {
  if (width == image.size.width) return;
  constexpr std::array kByChannels = {ShrinkRow<1>, ShrinkRow<2>, ShrinkRow<3>, ShrinkRow<4>};
  const auto shrink_row = kByChannels[image.channels() - 1];
  const std::vector<Taps> plan = PlanTaps(image.size.width, width);
  const size_t row_bytes = width * image.channels();
  std::vector<uint8_t> shrunk(image.size.height * row_bytes);
  for (size_t y = 0; y < image.size.height; ++y) {
    shrink_row(&image.pixels[y * image.row_bytes()], plan, &shrunk[y * row_bytes]);
  }
  image.size.width = width;
  image.pixels = std::move(shrunk);
}

void ShrinkHeight(Bitmap& image, size_t height) {
  if (height == image.size.height) return;
  const size_t row_bytes = image.row_bytes();
  std::vector<uint8_t> shrunk(height * row_bytes);
  std::vector<int32_t> sums(row_bytes);
  auto out = shrunk.begin();
  for (const Taps& taps : PlanTaps(image.size.height, height)) {
    std::ranges::fill(sums, 0);
    const uint8_t* in = &image.pixels[taps.first * row_bytes];
    for (const int32_t weight : taps.weights) {
      for (int32_t& sum : sums) sum += weight * *in++;
    }
    out = std::ranges::transform(sums, out, ToByte).out;
  }
  image.size.height = height;
  image.pixels = std::move(shrunk);
}

// Replaces each colour value with `change(value, alpha)`.
template <typename Change>
void ChangeByAlpha(Bitmap& image, const Change& change) {
  if (!HasAlpha(image.format)) return;
  const size_t colours = image.channels() - 1;
  for (size_t start = 0; start < image.pixels.size(); start += colours + 1) {
    uint8_t* pixel = &image.pixels[start];
    const int alpha = pixel[colours];
    if (alpha == 255) continue;
    for (size_t i = 0; i < colours; ++i) pixel[i] = change(pixel[i], alpha);
  }
}

void ShrinkBicubically(Bitmap& image, ImageSize size) {
  // Alpha is premultiplied, so that a clear pixel's colour does not bleed into its neighbours.
  ChangeByAlpha(image, [](int value, int alpha) { return (value * alpha + 127) / 255; });
  ShrinkWidth(image, size.width);
  ShrinkHeight(image, size.height);
  ChangeByAlpha(image, [](int value, int alpha) {
    return alpha == 0 ? value : std::min(255, 255 * value / alpha);
  });
}

std::vector<size_t> PlanNearest(size_t inputs, size_t outputs) {
  const double ratio = static_cast<double>(inputs) / outputs;
  std::vector<size_t> plan(outputs);
  // The centre is a running sum, as in Pillow. Multiplying would sometimes pick the next pixel.
  double centre = ratio / 2;
  for (size_t& input : plan) {
    input = static_cast<size_t>(centre);
    centre += ratio;
  }
  return plan;
}

void ShrinkToNearest(Bitmap& image, ImageSize size) {
  const size_t channels = image.channels();
  const std::vector<size_t> columns = PlanNearest(image.size.width, size.width);
  std::vector<uint8_t> shrunk(size.pixels() * channels);
  auto out = shrunk.begin();
  for (const size_t y : PlanNearest(image.size.height, size.height)) {
    const uint8_t* row = &image.pixels[y * image.row_bytes()];
    for (const size_t x : columns) out = std::copy_n(row + x * channels, channels, out);
  }
  image.size = size;
  image.pixels = std::move(shrunk);
}

}  // namespace

Bitmap Shrink(Bitmap image, ImageSize size) {
  DELTAFIN_ASSERT(size.pixels() > 0);
  DELTAFIN_ASSERT(size.width <= image.size.width && size.height <= image.size.height);
  if (size == image.size) return image;
  if (image.has_fixed_colours) {
    ShrinkToNearest(image, size);
  } else {
    ShrinkBicubically(image, size);
  }
  return image;
}

}  // namespace deltafin::image
