#pragma once

// What the APIs call the model.

#include <string>
#include <string_view>

#include "base/strings.h"
#include "format/config/config.h"

namespace deltafin::api {

constexpr std::string_view ModelName(ModelFamily family) {
  if (family == ModelFamily::kKimiLinear) return "deltafin-kimi-linear";
  return family == ModelFamily::kK3 ? "deltafin-kimi-k3" : "deltafin-kimi-k3.1-pro";
}

// The name in a reply to a client that asked for `asked`. K3 answers to a client's alias, but no
// reply may hide that it is K3.1's, or pass for one.
inline std::string NameInReply(ModelFamily family, std::string_view asked) {
  const bool means_k31 = ReplaceAll(ToLower(asked), ".", "").find("k31") != std::string::npos;
  const bool is_alias = !asked.empty() && !means_k31 && family != ModelFamily::kK31;
  return std::string(is_alias ? asked : ModelName(family));
}

}  // namespace deltafin::api
