#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "base/cancellation.h"
#include "base/spine_form.h"
#include "engine/device.h"
#include "engine/sampler.h"
#include "io/reader.h"

namespace deltafin {

class LoadedModel;
class SavedHeat;
class SequenceState;

// What is left empty is fitted to the machine.
struct EngineOptions {
  std::filesystem::path model;
  Device device;
  std::optional<size_t> threads;
  std::optional<size_t> ram_bytes;
  std::optional<size_t> vram_bytes;
  std::optional<size_t> expert_cache_bytes;
  SpineForm spine = SpineForm::kExact;
  std::vector<double> pace_gb_s;  // For each drive, to emulate slower ones.
  std::optional<std::filesystem::path> cache_dir;
  size_t context = 1;  // The longest sequence that is sure to come.
};

struct Generation {
  std::vector<TokenId> prompt;
  size_t max_new = SIZE_MAX;
  Sampling sampling;
  const Cancellation* cancellation = nullptr;

  std::function<void(double share_done, std::string_view detail)> on_prompt_progress;
  // In order of position and then layer, with the best expert first.
  std::function<void(size_t position, size_t layer, std::span<const uint32_t> experts)> on_route;
  // Gets each token, a stop token too, and the logits that chose it. Returns whether to go on.
  std::function<bool(TokenId token, std::span<const float> logits)> on_token;
};

enum class Ending { kStop, kLength, kCancelled };

struct Outcome {
  std::vector<TokenId> tokens;
  Ending ending = Ending::kLength;
  double first_token_s = 0;
  double decode_s = 0;  // From the first token to the last.
};

// Totals since loading.
struct EngineStats {
  struct Drive {
    std::string path;
    uint64_t bytes = 0;
    double busy_s = 0;
  };
  std::string device;
  SpineForm spine = SpineForm::kExact;
  std::vector<double> pace_gb_s;
  uint64_t passes = 0;
  uint64_t expert_uses = 0;
  uint64_t expert_hits = 0;
  uint64_t expert_reads = 0;  // Wrong guesses included.
  uint64_t expert_bytes_read = 0;
  uint64_t experts_fetched = 0;  // From the hub.
  uint64_t fetched_bytes = 0;
  uint64_t guesses = 0;
  uint64_t guesses_used = 0;
  // The time during which an expert or an embedding row was awaited, and what those reads
  // delivered.
  double demand_s = 0;
  uint64_t demand_bytes = 0;
  uint64_t spine_bytes_read = 0;
  uint64_t uploaded_bytes = 0;
  size_t ram_budget_bytes = 0;
  std::vector<Drive> drives;
};

// Token ids in, token ids out. One thread uses it at a time.
class Engine {
 public:
  // It keeps the experts' heat in the cache folder, and saves it after each text.
  explicit Engine(const EngineOptions& options);
  // It saves nothing.
  explicit Engine(std::unique_ptr<LoadedModel> model);
  ~Engine();

  // The prompt is one pass if memory allows. Throws kInvalidInput for a prompt that is empty, too
  // long or has an unknown id. Running out of context or memory later only ends the text.
  Outcome Generate(const Generation& generation);

  EngineStats Stats() const;

 private:
  Outcome Decode(const Generation& generation);
  void Validate(const Generation& generation) const;
  std::vector<float> ReadPrompt(const Generation& generation, SequenceState& state);
  std::vector<float> RunPass(const Generation& generation, SequenceState& state,
                             std::span<const TokenId> tokens, bool with_logits);

  std::unique_ptr<LoadedModel> model_;
  std::unique_ptr<SavedHeat> saved_heat_;
  SpineForm spine_ = SpineForm::kBf16;
  std::vector<double> pace_gb_s_;
  ReadDemand demand_of_loading_;
  uint64_t passes_ = 0;
};

}  // namespace deltafin
