#pragma once

// Back ends with partners, for passes that several processors share.

#include "base/random.h"
#include "compute/emulated/emulated_device.h"
#include "model/test_model.h"

namespace deltafin {

// `in_ram` is made first, since Metal must find its pool empty.
inline TestBackend Team(const std::vector<TestBackend>& cards,
                        const std::optional<TestBackend>& in_ram) {
  std::string name;
  for (const TestBackend& card : cards) name += card.name + " ";
  return {name + (in_ram ? in_ram->name : "alone"), [=](BackendOptions options) {
            options.vram_bytes = 2 * kGiB;
            std::unique_ptr<Backend> last = in_ram ? in_ram->make(options) : nullptr;
            std::unique_ptr<Backend> first = cards[0].make(options);
            if (last) first->AddPartner(std::move(last));
            for (size_t i = 1; i < cards.size(); ++i) first->AddPartner(cards[i].make(options));
            return first;
          }};
}

// Chunks are as small as they can be, and every share is drawn at random.
inline WeightOptions AtRandom(uint64_t seed, SpineForm form = SpineForm::kExact) {
  const auto random = std::make_shared<RandomStream>(seed, 0);
  return {.spine = form,
          .sharing = {.chunk_bytes = 1, .dice = [random] { return random->NextUniform(); }}};
}

// The back end under test takes each place that it can: a card leads or is a further GPU, and a CPU
// or a GPU with unified memory works in RAM.
class TeamTest : public BackendTest {
 protected:
  static bool IsCard() { return !GetParam().make({.widest_row = 32})->works_in_ram(); }
  static TestBackend Card() {
    return IsCard() ? GetParam() : EmulatedBackend(EmulatedMemory::kOwn);
  }
  static TestBackend InRam() { return IsCard() ? CpuTestBackend() : GetParam(); }
  static TestBackend CardAndRam() { return Team({Card()}, InRam()); }
  static TestBackend TwoCardsAndRam() { return Team({Card(), Card()}, InRam()); }
};

}  // namespace deltafin
