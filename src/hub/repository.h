#pragma once

// What the hub says about a repository.

#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "format/store/manifest.h"
#include "hub/client.h"

namespace deltafin {

struct RepositoryChoice {
  std::string name;
  std::string revision;  // If empty: the commit that Deltafin pins for it, or else main.

  // OWNER/NAME, or the URL of its page, and optionally @REVISION. Throws kUsage.
  static RepositoryChoice Parse(std::string_view text);
};

inline constexpr std::string_view kK3Repository = "moonshotai/Kimi-K3";
inline constexpr std::string_view kDsparkRepository = "Inferact/Kimi-K3-DSpark";
inline constexpr std::string_view kSmallQwenRepository = "Qwen/Qwen3-0.6B-Base";
inline constexpr std::string_view kLargeQwenRepository = "Qwen/Qwen3-1.7B-Base";

HubOrigin ResolveRevision(HubClient& client, const RepositoryChoice& choice, const Errand& errand);

// In the order of their names, with their sizes and digests. Throws if a name could leave a folder.
std::vector<ModelFile> ListRepository(HubClient& client, const HubOrigin& origin,
                                      const Errand& errand);
// Of the files that have one, by their digests.
std::map<std::string, std::string> ListXetHashes(HubClient& client, const HubOrigin& origin,
                                                 const Errand& errand);

}  // namespace deltafin
