#pragma once

// What the hub says about a repository.

#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "hub/http/client.h"
#include "store/layout/manifest.h"

namespace deltafin::hub {

struct RepositoryChoice {
  std::string name;
  std::string revision;  // If empty: the commit that Deltafin pins for it, or else main.

  // Parses OWNER/NAME, or the URL of its page, and optionally @REVISION. A pinned repository's
  // name gets its proper case. Throws kUsage.
  static RepositoryChoice Parse(std::string_view text);
};

inline constexpr std::string_view kK3Repository = "moonshotai/Kimi-K3";
inline constexpr std::string_view kDsparkRepository = "Inferact/Kimi-K3-DSpark";
inline constexpr std::string_view kK31Repository = "moonshotai/Kimi-K3.1-Pro";
inline constexpr std::string_view kK31DsparkRepository = "Inferact/Kimi-K3.1-Pro-DSpark";
inline constexpr std::string_view kSmallQwenRepository = "Qwen/Qwen3-0.6B-Base";
inline constexpr std::string_view kLargeQwenRepository = "Qwen/Qwen3-1.7B-Base";

// The hub ignores the case of names.
bool IsSameRepository(std::string_view first, std::string_view second);

store::HubOrigin ResolveRevision(HubClient& client, const RepositoryChoice& choice,
                                 const RequestContext& context);

// Lists the files by name, with their sizes and digests. Throws if a name could leave a folder.
std::vector<ModelFile> ListRepository(HubClient& client, const store::HubOrigin& origin,
                                      const RequestContext& context);
// Maps each file's digest to its Xet hash, for the files that have one.
std::map<std::string, std::string> ListXetHashes(HubClient& client, const store::HubOrigin& origin,
                                                 const RequestContext& context);

}  // namespace deltafin::hub
