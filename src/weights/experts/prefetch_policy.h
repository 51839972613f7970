#pragma once

#include <functional>
#include <optional>
#include <span>
#include <vector>

#include "weights/experts/heat.h"

namespace deltafin {

// Decides which guesses at a layer's experts are worth reading early, by how such guesses have
// fared. It learns from those that it turns down too, as the true routes soon show all of them.
class PrefetchPolicy {
 public:
  explicit PrefetchPolicy(const RoutedShape& shape);

  // Ask once a pass. Guessing costs a router's product, so a layer where it has been fruitless
  // rests for some passes between tries.
  bool ShouldPredict(size_t layer);

  // `guesses` has top_k experts for each row, best first. Returns those to read, likeliest first.
  std::vector<uint32_t> Choose(size_t layer, std::span<const uint32_t> guesses,
                               const std::function<bool(uint32_t expert)>& is_cached);

  // Judges the last guesses, if they were for this layer, and forgets them in any case.
  void Learn(size_t layer, std::span<const uint32_t> routes);
  void Forget() { guessed_layer_.reset(); }

 private:
  // Of guesses that were not cached, which are right less often than the rest. Old ones fade.
  struct Record {
    double tries = 0;
    double successes = 0;

    void Add(bool is_right, double memory_tries);
  };
  struct Layer {
    std::vector<Record> by_rank;
    size_t failures = 0;
    size_t rest_passes = 0;
  };
  struct Guess {
    uint32_t expert = 0;
    size_t rank = 0;
    bool is_chosen = false;
  };

  double Precision(size_t layer, size_t rank) const;

  std::vector<Record> by_rank_;  // Over all layers.
  std::vector<Layer> layers_;
  std::optional<size_t> guessed_layer_;
  std::vector<Guess> guesses_;
};

}  // namespace deltafin
