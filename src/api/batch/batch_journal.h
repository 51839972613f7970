#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <string>
#include <vector>

#include "api/batch/journal_signature.h"
#include "base/token.h"

namespace deltafin::api {

// The tokens of a batch's unfinished replies, which can be hours of work. A rerun prefills them,
// and decodes on to the same result.
struct BatchJournal {
  struct Entry {
    uint64_t seed = 0;
    std::vector<TokenId> tokens;
  };

  uint64_t signature = 0;                                   // The value of a JournalSignature.
  std::map<std::pair<std::string, size_t>, Entry> entries;  // By BatchLine::id and choice.

  // An absent file gives an empty journal. So does, with a notice, one that is damaged or has
  // another signature. Throws if the file is not a journal.
  static BatchJournal Load(const std::filesystem::path& path, const JournalSignature& signature);
  // Replaces the file, or removes it if no entry has a token.
  void Save(const std::filesystem::path& path) const;
};

}  // namespace deltafin::api
