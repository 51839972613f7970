#pragma once

#include <list>
#include <optional>
#include <string>

#include "engine/prefix_cache/prefix_folder.h"

namespace deltafin {

// Saved prefixes: on disk, and the latest in the back end's memory too. Trouble with the disk gives
// a notice, and no error. It is used between passes, and the model must outlive it.
class PrefixCache {
 public:
  PrefixCache(LoadedModel& model, std::optional<PrefixFolder> folder, bool uses_memory)
      : model_(model), folder_(std::move(folder)), uses_memory_(uses_memory) {}

  // The longest saved prefix of the tokens. If that is all of them, it has the logits.
  std::optional<Prefix> Restore(const SequenceInput& input);

  // In both, the state is that after its length of `input`. This one copies it if there is room.
  void SaveCopy(const SequenceInput& input, const SequenceState& state,
                std::span<const float> logits);
  void Save(const SequenceInput& input, Prefix prefix);

  // Keeps those prefixes of the tokens for longer, if they are saved.
  void Touch(const SequenceInput& input, std::span<const size_t> lengths);
  void Forget(const SequenceInput& input);

  // Frees memory down to the limit. It may be over that while no pass runs, at no cost.
  void Trim();
  // False if nothing was left in memory.
  bool EvictOldest();

 private:
  struct Entry {
    std::string key;
    Prefix prefix;
    Buffer logits_reserve;
  };

  Prefix Take(std::list<Entry>::iterator entry);
  void Write(const PrefixKeys& keys, const SequenceState& state, std::span<const float> logits);
  void Keep(std::string key, Prefix prefix);
  size_t BytesOfState(size_t length) const;
  size_t HeldBytes() const;

  LoadedModel& model_;
  std::optional<PrefixFolder> folder_;
  bool uses_memory_;
  bool is_disk_failing_ = false;
  std::list<Entry> entries_;  // The latest used is the first.
};

}  // namespace deltafin
