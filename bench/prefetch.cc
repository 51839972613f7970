// What prefetch gains in decoding on one thread with no expert cache. Each token runs without
// guesses, and then with each kind. All experts are held in memory, behind an emulated drive.
// Usage: prefetch CHECKPOINT GB_S

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <deque>
#include <map>

#include "base/error.h"
#include "base/random.h"
#include "base/stopwatch.h"
#include "compute/cpu/cpu_backend.h"
#include "format/open_model.h"
#include "io/file.h"
#include "io/paced_disk.h"
#include "model/loaded_model.h"

namespace deltafin {
namespace {

constexpr size_t kWarmUpTokens = 4;
constexpr size_t kTimedTokens = 9;
constexpr size_t kTransitSlots = 32;

enum class Guesses { kNone, kRouter, kPublished, kWrong };
constexpr std::array kLabels = {"none", "the router's", "as often right as K3's", "all wrong"};

// How often K3's guess of a rank is right. sqliteai/waste reports it for every third rank.
double PublishedPrecision(size_t rank) {
  constexpr std::array kReported = {0.92, 0.80, 0.64, 0.53, 0.39, 0.28};
  const auto at = [&](size_t index) { return kReported[std::min(index, kReported.size() - 1)]; };
  return std::lerp(at(rank / 3), at(rank / 3 + 1), static_cast<double>(rank % 3) / 3);
}

// The machine's own drive may be slower than the one that is emulated.
class ExpertsInMemory final : public Disk {
 public:
  explicit ExpertsInMemory(const Catalog& catalog) {
    for (size_t number = 0; number < catalog.expert_count(); ++number) {
      for (const BlockRead& read : catalog.LocateExpert(number).reads) {
        std::vector<std::byte>& bytes = extents_[{read.from.file, read.from.offset}];
        bytes.resize(std::max(bytes.size(), read.from.bytes));
        File::OpenToRead(catalog.table.files[read.from.file].path).Read(read.from.offset, bytes);
      }
    }
  }

  ptrdiff_t ReadSome(size_t file, uint64_t offset, std::span<std::byte> into) override {
    const auto& [start, bytes] = *std::prev(extents_.upper_bound({file, offset}));
    const auto rest = std::span(bytes).subspan(offset - start.second);
    return std::copy_n(rest.begin(), std::min(rest.size(), into.size()), into.begin()) -
           into.begin();
  }

 private:
  std::map<std::pair<size_t, uint64_t>, std::vector<std::byte>> extents_;
};

// What the contestants share.
struct Rig {
  Rig(const std::filesystem::path& checkpoint, double gb_s)
      : catalog(OpenModel(checkpoint)),
        loaded(catalog, OpenUncached(catalog.table),
               MakeCpuBackend(
                   {.threads = 1, .ram_bytes = SIZE_MAX, .widest_row = catalog.config.WidestRow()}),
               {.ram_bytes = SIZE_MAX, .weights = {.spine = SpineForm::kBf16}}),
        reader(catalog.table, MakePacedDisk(std::make_unique<ExpertsInMemory>(catalog),
                                            catalog.table, {&gb_s, 1})),
        loader(reader, loaded.backend()) {}

  Catalog catalog;
  LoadedModel loaded;
  Reader reader;
  Loader loader;
  std::map<size_t, std::vector<uint32_t>> routes;  // Of the token, by layer, once it has run.
};

class Contestant final : public RoutedExperts {
 public:
  Contestant(Rig& rig, Guesses guesses)
      : rig_(rig),
        guesses_(guesses),
        experts_(rig.catalog, rig.loaded.backend(), rig.loader,
                 {{rig.catalog.LargestExpertImage()}, {kTransitSlots}}),
        model_(rig.catalog.config, rig.loaded.backend(), rig.loaded.weights(), *this),
        state_(rig.loaded.NewSequence()) {}

  void Run(const ExpertCall& call) override {
    rig_.routes[call.layer].assign(call.routes.begin(), call.routes.end());
    ExpertCall changed = call;
    if (guesses_ == Guesses::kNone) {
      changed.guesses = nullptr;
    } else if (guesses_ != Guesses::kRouter) {
      // The router still runs, so that its cost counts.
      changed.guesses = [&] {
        return call.guesses().empty() ? std::vector<uint32_t>() : Spoil(call.layer + 1);
      };
    }
    experts_.Run(changed);
  }

  std::vector<float> Decode(TokenId token) {
    const Stopwatch clock;
    PassResult result = model_.Run({.segments = {{&state_, {{token}}, {0}}}});
    seconds_.push_back(clock.seconds());
    return std::move(result.logits);
  }

  double MedianSeconds() {
    const auto timed = std::span(seconds_).last(kTimedTokens);
    std::ranges::sort(timed);
    return timed[kTimedTokens / 2];
  }

  void Print(double unguided_s) {
    fmt::print("| {} | {:.0f} | {:.2f} | {} | {} |\n", kLabels[static_cast<size_t>(guesses_)],
               1e3 * MedianSeconds(), unguided_s / MedianSeconds(), experts_.counts().guesses,
               experts_.counts().guesses_used);
  }

 private:
  // The layer's true routes, with some replaced by experts that it does not use.
  std::vector<uint32_t> Spoil(size_t layer) {
    const std::vector<uint32_t>& routes = rig_.routes.at(layer);
    std::vector<uint32_t> guesses = routes;
    uint32_t unused = 0;
    for (size_t rank = 0; rank < guesses.size(); ++rank) {
      if (guesses_ != Guesses::kWrong && random_.NextUniform() < PublishedPrecision(rank)) continue;
      while (std::ranges::count(routes, unused) > 0) ++unused;
      if (unused < rig_.catalog.config.router.experts) guesses[rank] = unused++;
    }
    return guesses;
  }

  Rig& rig_;
  Guesses guesses_;
  LocalExperts experts_;
  Model model_;
  SequenceState state_;
  RandomStream random_{1, 0};
  std::vector<double> seconds_;
};

void Measure(const std::filesystem::path& checkpoint, double gb_s) {
  Rig rig(checkpoint, gb_s);
  Contestant unguided(rig, Guesses::kNone);
  std::deque<Contestant> others;
  for (const Guesses guesses : {Guesses::kRouter, Guesses::kPublished, Guesses::kWrong}) {
    others.emplace_back(rig, guesses);
  }
  RandomStream random(2, 0);
  for (size_t step = 1; step <= kWarmUpTokens + kTimedTokens; ++step) {
    const auto token = static_cast<TokenId>(random.NextBits() % rig.catalog.config.vocab);
    const std::vector<float> logits = unguided.Decode(token);
    for (Contestant& other : others) DELTAFIN_ASSERT(other.Decode(token) == logits);
    fmt::print(stderr, "token {} of {}\n", step, kWarmUpTokens + kTimedTokens);
  }
  fmt::print("| guesses | ms a token | speed | made | used |\n|---|---|---|---|---|\n");
  unguided.Print(unguided.MedianSeconds());
  for (Contestant& other : others) other.Print(unguided.MedianSeconds());
}

}  // namespace
}  // namespace deltafin

int main(int count, char** args) try {
  const double gb_s = count == 3 ? std::strtod(args[2], nullptr) : 0;
  if (!(gb_s > 0)) {
    std::fputs("Usage: prefetch CHECKPOINT GB_S\n", stderr);
    return 2;
  }
  deltafin::Measure(args[1], gb_s);
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "prefetch: %s\n", error.what());
  return 1;
}
