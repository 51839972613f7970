#include "hub/repository.h"

#include <algorithm>
#include <array>
#include <nlohmann/json.hpp>
#include <set>
#include <utility>

#include "base/fail.h"
#include "base/strings.h"

namespace deltafin::hub {
namespace {

using Json = nlohmann::json;

constexpr size_t kMostFiles = 100'000;
constexpr uint64_t kLargestFileBytes = uint64_t{1} << 40;

constexpr std::array kPins = {
    std::pair{kK3Repository, "c5d1dd4c428bd1ce8b88c5044f3b6ccde9e3b721"},
    std::pair{kDsparkRepository, "cf6b8244620e7ea4b0651d214f28e89eac75bed6"},
    std::pair{kK31Repository, "d9e99b0792a5e93b78ea9bea62a68167e36ddd9e"},
    std::pair{kK31DsparkRepository, "e4e6e6261e9f8b6d5f249f9627eb6b109d762d5f"},
    std::pair{kSmallQwenRepository, "da87bfb608c14b7cf20ba1ce41287e8de496c0cd"},
    std::pair{kLargeQwenRepository, "ea980cb0a6c2ae4b936e82123acc929f1cec04c1"}};

std::string ChooseRevision(const RepositoryChoice& choice) {
  if (!choice.revision.empty()) return choice.revision;
  for (const auto& [name, commit] : kPins) {
    if (IsSameRepository(name, choice.name)) return commit;
  }
  return "main";
}

std::string ApiUrl(const HubClient& client, const std::string& repository) {
  return fmt::format("{}/api/models/{}", client.settings().endpoint, repository);
}

[[noreturn]] void FailOnBadAnswer(const std::string& subject) {
  Fail(ErrorKind::kNetwork,
       "the answer for {} is not one that the hub gives; check HF_ENDPOINT and any proxy", subject);
}

bool StaysInItsFolder(const std::string& name) {
  const std::string bounded = '/' + name + '/';
  const auto is_odd = [](unsigned char c) { return c < ' ' || c == '\x7F' || c == '\\'; };
  return std::ranges::none_of(name, is_odd) && bounded.find("//") == std::string::npos &&
         bounded.find("/./") == std::string::npos && bounded.find("/../") == std::string::npos;
}

ModelFile ReadEntry(const HubClient& client, const Json& entry, const std::string& subject) {
  const Json& content = entry.contains("lfs") && !entry["lfs"].is_null() ? entry["lfs"] : entry;
  ModelFile file = {.name = entry.at("path").get<std::string>(),
                    .bytes = entry.at("size").get<uint64_t>(),
                    .digest = content.at("oid").get<std::string>()};
  if (!StaysInItsFolder(file.name)) {
    Fail(ErrorKind::kCorrupt, "{} include {}, which is not a safe name; use another repository",
         subject, entry["path"].dump(-1, ' ', true));
  }
  // The hub hides the hashes of a gated repository from those who may not read it.
  if (file.digest.starts_with('*')) {
    Fail(ErrorKind::kNotFound, "cannot get {}: {}", subject, client.ExplainGate());
  }
  if (!IsDigest(file.digest) || file.bytes > kLargestFileBytes) FailOnBadAnswer(subject);
  return file;
}

std::string DescribeListing(const store::HubOrigin& origin) {
  return "the files of " + origin.repository;
}

void VisitFiles(HubClient& client, const store::HubOrigin& origin, const RequestContext& context,
                const std::function<void(const ModelFile& file, const Json& entry)>& visit) {
  const std::string subject = DescribeListing(origin);
  std::set<std::string> visited;
  size_t files = 0;
  std::string url =
      ApiUrl(client, origin.repository) + "/tree/" + origin.commit + "?recursive=true";
  while (!url.empty()) {
    if (!visited.insert(url).second || visited.size() + files > kMostFiles)
      FailOnBadAnswer(subject);
    HubClient::Page page = client.GetPage(url, subject, context);
    if (const std::optional<std::string> other = FindOtherCommit(page.head, origin.commit)) {
      Fail(
          ErrorKind::kNetwork,
          "{} lists {} at another commit: {}; set HF_ENDPOINT to a mirror that has it, or unset it",
          OriginOf(url), subject, *other);
    }
    const Json entries = Json::parse(page.body, nullptr, false);
    if (!entries.is_array()) FailOnBadAnswer(subject);
    try {
      for (const Json& entry : entries) {
        if (entry.at("type") != "file") continue;
        visit(ReadEntry(client, entry, subject), entry);
        ++files;
      }
    } catch (const Json::exception&) {
      FailOnBadAnswer(subject);
    }
    url = std::move(page.next_url);
  }
}

}  // namespace

RepositoryChoice RepositoryChoice::Parse(std::string_view text) {
  const size_t at = std::min(text.find('@'), text.size());
  std::string_view name = text.substr(0, at);
  Consume(name, "https://huggingface.co/");
  if (name.ends_with('/')) name.remove_suffix(1);
  if (!store::IsRepositoryName(name)) {
    Fail(ErrorKind::kUsage, "'{}' is not a repository such as {}; a folder goes to --from", text,
         kK3Repository);
  }
  for (const auto& [pinned, commit] : kPins) {
    if (IsSameRepository(pinned, name)) name = pinned;
  }
  return {std::string(name), std::string(text.substr(std::min(at + 1, text.size())))};
}

bool IsSameRepository(std::string_view first, std::string_view second) {
  return ToLower(first) == ToLower(second);
}

store::HubOrigin ResolveRevision(HubClient& client, const RepositoryChoice& choice,
                                 const RequestContext& context) {
  store::HubOrigin origin = {choice.name, ChooseRevision(choice)};
  const std::string subject = fmt::format("{} at {}", origin.repository, origin.revision);
  const std::string url =
      ApiUrl(client, choice.name) + "/revision/" + EscapeForUrl(origin.revision);
  const Json json = Json::parse(client.GetPage(url, subject, context).body, nullptr, false);
  if (json.contains("sha") && json["sha"].is_string()) origin.commit = json["sha"];
  if (!store::IsCommit(origin.commit) ||
      (store::IsCommit(origin.revision) && origin.commit != origin.revision)) {
    FailOnBadAnswer(subject);
  }
  return origin;
}

std::vector<ModelFile> ListRepository(HubClient& client, const store::HubOrigin& origin,
                                      const RequestContext& context) {
  std::vector<ModelFile> files;
  VisitFiles(client, origin, context,
             [&](const ModelFile& file, const Json& /*entry*/) { files.push_back(file); });
  std::ranges::sort(files, {}, &ModelFile::name);
  if (std::ranges::adjacent_find(files, {}, &ModelFile::name) != files.end())
    FailOnBadAnswer(DescribeListing(origin));
  return files;
}

std::map<std::string, std::string> ListXetHashes(HubClient& client, const store::HubOrigin& origin,
                                                 const RequestContext& context) {
  std::map<std::string, std::string> hashes;
  VisitFiles(client, origin, context, [&](const ModelFile& file, const Json& entry) {
    if (const auto hash = entry.find("xetHash"); hash != entry.end() && hash->is_string()) {
      hashes[file.digest] = hash->get<std::string>();
    }
  });
  return hashes;
}

}  // namespace deltafin::hub
