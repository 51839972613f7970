#include "hub/http/settings.h"

#include <algorithm>
#include <cstdlib>
#include <initializer_list>
#include <utility>

#include "base/fail.h"
#include "base/sizes.h"
#include "base/strings.h"
#include "io/files/file.h"

namespace deltafin::hub {
namespace {

namespace fs = std::filesystem;

// The value of the first of these environment variables that is set.
std::string ReadVariable(std::initializer_list<const char*> names) {
  for (const char* name : names) {
    const char* value = std::getenv(name);
    if (value != nullptr && *value != '\0') return value;
  }
  return "";
}

std::optional<fs::path> ReadPath(std::initializer_list<const char*> names,
                                 const std::optional<fs::path>& parent, const char* child) {
  std::string value = ReadVariable(names);
  if (value.starts_with("~/")) return ReadVariable({"HOME"}) + value.substr(1);
  if (!value.empty()) return fs::path(std::move(value));
  return parent ? std::optional(*parent / child) : std::nullopt;
}

// Editors add a line break, and some a byte-order mark.
std::string Trim(std::string_view text) {
  constexpr std::string_view kBlanks = " \t\r\n";
  Consume(text, "\xEF\xBB\xBF");
  text = text.substr(0, text.find_last_not_of(kBlanks) + 1);
  return std::string(text.substr(std::min(text.size(), text.find_first_not_of(kBlanks))));
}

void ReadToken(const std::optional<fs::path>& home, HubSettings& settings) {
  std::string& token = settings.token;
  for (const char* name : {"HF_TOKEN", "HUGGING_FACE_HUB_TOKEN"}) {
    if (!token.empty()) break;
    token = Trim(ReadVariable({name}));
    settings.token_source = name;
  }
  const std::optional<fs::path> file = ReadPath({"HF_TOKEN_PATH"}, home, "token");
  if (std::error_code error; token.empty() && file && fs::is_regular_file(*file, error)) {
    token = Trim(io::ReadWholeFile(*file, 64 * kKiB));
    settings.token_source = file->string();
  }
  if (!std::ranges::all_of(token, [](char c) { return c > ' ' && c <= '~'; })) {
    Fail(ErrorKind::kUsage, "the token in {} is not one word of ASCII; save it again as plain text",
         settings.token_source);
  }
}

std::string ReadEndpoint() {
  std::string endpoint = Trim(ReadVariable({"HF_ENDPOINT"}));
  if (endpoint.empty()) return "https://huggingface.co";
  if (!endpoint.starts_with("https://") && !endpoint.starts_with("http://")) {
    Fail(ErrorKind::kUsage, "HF_ENDPOINT must start with https:// or http://");
  }
  endpoint.erase(endpoint.find_last_not_of('/') + 1);
  return endpoint;
}

bool IsTrue(const std::string& text) {
  const std::string word = ToLower(text);
  return word == "1" || word == "on" || word == "yes" || word == "true";
}

}  // namespace

HubSettings HubSettings::FromEnvironment() {
  const auto caches = ReadPath({"XDG_CACHE_HOME"}, ReadPath({"HOME"}, std::nullopt, ""), ".cache");
  const auto home = ReadPath({"HF_HOME"}, caches, "huggingface");
  HubSettings settings = {
      .endpoint = ReadEndpoint(),
      .is_token_disabled = IsTrue(ReadVariable({"HF_HUB_DISABLE_IMPLICIT_TOKEN"})),
      .cache = ReadPath({"HF_HUB_CACHE", "HUGGINGFACE_HUB_CACHE"}, home, "hub"),
      .is_offline = IsTrue(ReadVariable({"HF_HUB_OFFLINE"})),
      .certificates = ReadVariable({"REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "SSL_CERT_FILE"}),
      .http_proxy = ReadVariable({"http_proxy", "HTTP_PROXY"})};
  if (!settings.is_token_disabled) ReadToken(home, settings);
  if (const std::string text = ReadVariable({"HF_HUB_DOWNLOAD_TIMEOUT"}); !text.empty()) {
    char* end = nullptr;
    settings.stall_s = std::strtod(text.c_str(), &end);
    if (*end != '\0' || !(settings.stall_s > 0)) {
      Fail(ErrorKind::kUsage, "HF_HUB_DOWNLOAD_TIMEOUT is {}; give it a number of seconds", text);
    }
  }
  return settings;
}

}  // namespace deltafin::hub
