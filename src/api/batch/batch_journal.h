#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <string>
#include <vector>

#include "base/token.h"

namespace deltafin::api {

// The replies that a batch has begun, which can be hours of work. Fed back as a prompt, they go on
// as if nothing had happened.
struct BatchJournal {
  struct Entry {
    uint64_t seed = 0;
    std::vector<TokenId> tokens;
  };

  uint64_t signature = 0;  // Of all that decides a line's tokens, beside the line.
  std::map<std::pair<std::string, size_t>, Entry>
      entries;  // By the id of the line, and the choice.

  // Empty if there is no file. So it is, with a notice, if that is damaged or of another signature.
  // Throws if the file is no journal.
  static BatchJournal Load(const std::filesystem::path& path, uint64_t signature);
  // Without a token to keep, it removes the file.
  void Save(const std::filesystem::path& path) const;
};

}  // namespace deltafin::api
