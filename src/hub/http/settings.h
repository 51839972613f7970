#pragma once

#include <filesystem>
#include <optional>
#include <string>

namespace deltafin::hub {

// What the environment says to clients of the Hugging Face hub. See docs/guide/setup.md.
struct HubSettings {
  std::string endpoint;      // Has no final slash.
  std::string token;         // Empty if there is none.
  std::string token_source;  // The variable or the file that the token came from.
  bool is_token_disabled = false;
  std::optional<std::filesystem::path> cache;
  bool is_offline = false;
  double stall_s = 30;  // After so long without a byte, a transfer begins again.
  std::string certificates;
  std::string http_proxy;

  // Throws kUsage for a value that cannot be meant.
  static HubSettings FromEnvironment();
};

}  // namespace deltafin::hub
