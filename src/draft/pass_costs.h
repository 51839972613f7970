#pragma once

#include <array>
#include <cstddef>
#include <deque>
#include <optional>
#include <span>

#include "tensor/layer_shapes.h"

namespace deltafin::draft {

// Predicts a decode pass's time from its width (rows per sequence), for about one batch size. Some
// share of a pass grows with the distinct experts of its rows. That share is measured for each
// octave of widths, and taken from the others where there is no recent measure.
class PassCosts {
 public:
  explicit PassCosts(const RouterShape& router) : router_(router) {}

  // `rows` has each sequence's row count.
  void Record(std::span<const size_t> rows, double seconds);

  // The time per sequence of a plain pass, which has no drafts. Empty until measured.
  std::optional<double> PlainSeconds() const;
  // The time of a pass with `rows` rows per sequence, as a multiple of a plain pass.
  double Relative(size_t rows) const;
  // The most rows to try next. It is 1 when the plain pass is due to be measured.
  size_t AllowedRows() const;

 private:
  // A line through the origin, by least squares.
  struct Fit {
    double squares = 0;
    double products = 0;

    void Add(double x, double y) { *this = {squares + x * x, products + x * y}; }
    void Fade(double kept) { *this = {squares * kept, products * kept}; }
    double Slope(double expected) const;
  };

  double Spread(size_t rows) const;

  RouterShape router_;
  std::deque<double> plain_seconds_;  // The latest few.
  size_t passes_since_plain_ = 0;
  double widest_ = 1;
  Fit all_;
  std::array<Fit, 8> octaves_{};
};

}  // namespace deltafin::draft
