#include "store/layout/manifest.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <charconv>
#include <nlohmann/json.hpp>
#include <set>

#include "base/fail.h"
#include "base/sizes.h"
#include "io/checksum/checksum.h"
#include "io/files/file.h"
#include "io/watchdog/deadline.h"

namespace deltafin::store {
namespace {

namespace fs = std::filesystem;
using Json = nlohmann::ordered_json;

constexpr std::string_view kFormatName = "deltafin-store";
constexpr size_t kLargestManifestBytes = 64 * kMiB;
constexpr int kDeepestNesting = 16;

// Throws `fault` unless the condition holds. ReadManifest puts the file's name before it.
void Require(bool holds, const char* fault) {
  if (!holds) throw Error(ErrorKind::kCorrupt, fault);
}

// JSON numbers do not carry 64 bits everywhere.
std::string ToHex(uint64_t number) { return fmt::format("{:016x}", number); }

uint64_t FromHex(const Json& json) {
  const auto text = json.get<std::string>();
  uint64_t number = 0;
  const char* end = text.data() + text.size();
  Require(text.size() == 16 && std::from_chars(text.data(), end, number, 16).ptr == end,
          "a checksum is not 16 hexadecimal digits");
  return number;
}

bool IsMadeOf(std::string_view text, std::string_view characters) {
  return !text.empty() && text.find_first_not_of(characters) == std::string_view::npos;
}

// Names and ids become parts of file names, so their characters are restricted.
std::string ReadName(const Json& json) {
  auto name = json.get<std::string>();
  Require(IsPlainName(name), "a name or an id has other characters than a-z, 0-9 and -");
  return name;
}

uint64_t ReadCount(const Json& json) {
  Require(json.is_number_unsigned(), "a count or a size is not a whole number");
  return json.get<uint64_t>();
}

double ReadShare(const Json& json) {
  const auto share = json.get<double>();
  Require(share >= 0 && share <= 1, "a share is not between 0 and 1");
  return share;
}

Json ToJson(const StoreDrive& drive, const fs::path& store) {
  const fs::path& folder =
      drive.ownership == Ownership::kDuplicate ? drive.last_seen : drive.folder;
  const fs::path path = IsWithin(folder, store) ? folder.lexically_relative(store) : folder;
  Json json = {{"id", drive.id}, {"path", path.string()}};
  if (drive.gb_s) json["gb_s"] = *drive.gb_s;
  json["share"] = drive.share;
  if (drive.is_retiring) json["retiring"] = true;
  if (drive.is_retiring && drive.ownership == Ownership::kBorrowed) json["borrowed"] = true;
  if (drive.inode != 0) json["inode"] = ToHex(drive.inode);
  if (!drive.mount.empty()) json["mount"] = drive.mount.string();
  return json;
}

StoreDrive ReadDrive(const Json& json, const fs::path& store) {
  StoreDrive drive = {.id = ReadName(json.at("id")),
                      .folder = ResolveFolder(store / json.at("path").get<std::string>()),
                      .share = ReadShare(json.at("share")),
                      .is_retiring = json.value("retiring", false),
                      .mount = json.value("mount", "")};
  if (json.value("borrowed", false)) drive.ownership = Ownership::kBorrowed;
  if (json.contains("inode")) drive.inode = FromHex(json["inode"]);
  if (json.contains("gb_s")) drive.gb_s = json["gb_s"].get<double>();
  Require(drive.gb_s.value_or(1) > 0, "a drive's rate is not positive");
  return drive;
}

Json ToJson(const StoredModel& model) {
  Json contents = {{"identity", ToHex(model.identity)},
                   {"experts", model.expert_encoding == Encoding::kMxfp4 ? "mxfp4" : "bf16"},
                   {"groups", model.groups},
                   {"files", Json::array()}};
  for (const ModelFile& file : model.files) {
    Json json = {{"name", file.name}, {"bytes", file.bytes}, {"sample", ToHex(file.sample)}};
    if (file.is_shard) json["shard"] = true;
    if (file.copy_checksum) json["copy"] = ToHex(*file.copy_checksum);
    if (!file.digest.empty()) json["digest"] = file.digest;
    if (file.is_damaged) json["damaged"] = true;
    contents["files"].push_back(std::move(json));
  }
  if (model.fingerprint) contents["fingerprint"] = ToHex(*model.fingerprint);
  if (model.hub) {
    contents["hub"] = {{"repository", model.hub->repository},
                       {"revision", model.hub->revision},
                       {"commit", model.hub->commit}};
  }
  if (model.imported && model.imported->is_unchecked) {
    contents["unchecked"] = {{"repository", model.imported->repository},
                             {"revision", model.imported->revision},
                             {"wrong", model.imported->is_wrong}};
  }
  Json json = {{"name", model.name},
               {"source", model.source.string()},
               {"checksum", ToHex(io::Checksum(contents.dump()))},
               {"contents", contents}};
  if (model.imported) {
    json["import"] = Json::array();
    for (const fs::path& folder : model.imported->folders)
      json["import"].push_back(folder.string());
  }
  return json;
}

ModelFile ReadModelFile(const Json& json) {
  ModelFile file = {json.at("name").get<std::string>(), ReadCount(json.at("bytes")),
                    FromHex(json.at("sample"))};
  const fs::path name = file.name;
  Require(name.has_filename() && name.is_relative() && std::ranges::count(name, "..") == 0,
          "a file's name leads out of its folder");
  if (json.contains("copy")) file.copy_checksum = FromHex(json["copy"]);
  file.is_shard = json.value("shard", false);
  file.is_damaged = json.value("damaged", false);
  file.digest = json.value("digest", "");
  Require(file.digest.empty() || IsDigest(file.digest), "a file's digest is not one");
  return file;
}

HubOrigin ReadOrigin(const Json& json) {
  HubOrigin origin = {json.at("repository").get<std::string>(),
                      json.at("revision").get<std::string>(), json.at("commit").get<std::string>()};
  Require(IsRepositoryName(origin.repository) && IsCommit(origin.commit),
          "a repository or its commit is misnamed");
  return origin;
}

StoredModel ReadModel(const Json& json) {
  const Json& contents = json.at("contents");
  Require(io::Checksum(contents.dump()) == FromHex(json.at("checksum")),
          "a model's contents do not match their checksum");
  StoredModel model = {ReadName(json.at("name")), json.at("source").get<std::string>(),
                       FromHex(contents.at("identity")),
                       contents.at("experts") == "mxfp4" ? Encoding::kMxfp4 : Encoding::kBf16};
  for (const Json& group : contents.at("groups")) model.groups.push_back(ReadName(group));
  for (const Json& file : contents.at("files")) model.files.push_back(ReadModelFile(file));
  if (contents.contains("hub")) model.hub = ReadOrigin(contents["hub"]);
  if (contents.contains("fingerprint")) model.fingerprint = FromHex(contents["fingerprint"]);
  if (!json.contains("import") && !contents.contains("unchecked")) return model;
  ImportOrigin& origin = model.imported.emplace();
  if (contents.contains("unchecked")) {
    const Json& unchecked = contents["unchecked"];
    origin = {.is_unchecked = true,
              .repository = unchecked.at("repository").get<std::string>(),
              .revision = unchecked.at("revision").get<std::string>(),
              .is_wrong = unchecked.at("wrong").get<bool>()};
    Require(IsRepositoryName(origin.repository), "a repository is misnamed");
  }
  for (const Json& folder : json.value("import", Json::array()))
    origin.folders.emplace_back(folder.get<std::string>());
  return model;
}

ExpertShare ReadExpertShare(const Json& json) {
  std::vector<size_t> parts;
  std::ranges::transform(json.value("parts", Json::array({json.at("host")})),
                         std::back_inserter(parts), ReadCount);
  try {
    return {std::move(parts), ReadCount(json.at("hosts"))};
  } catch (const Error& error) {
    throw Error(ErrorKind::kCorrupt, error.what());
  }
}

Manifest ParseManifest(const std::string& text, const fs::path& store) {
  const Json json = Json::parse(text, [](int depth, Json::parse_event_t, Json&) {
    Require(depth <= kDeepestNesting, "it is nested too deeply");
    return true;
  });
  Require(json.at("format") == kFormatName, "it is not the manifest of a store");
  const uint64_t version = ReadCount(json.at("version"));
  if (version > kStoreVersion) {
    Fail(ErrorKind::kUnsupported,
         "{} is a store of version {}, and this Deltafin reads up to {}; update Deltafin",
         store.string(), version, kStoreVersion);
  }
  Manifest manifest = {ReadName(json.at("id")), ReadShare(json.at("copies")),
                       ReadExpertShare(json)};
  for (const Json& entry : json.at("drives")) {
    StoreDrive drive = ReadDrive(entry, store);
    Require(!manifest.FindDrive(drive.id), "two drives have one id");
    manifest.drives.push_back(std::move(drive));
  }
  for (const Json& model : json.at("models")) manifest.models.push_back(ReadModel(model));
  manifest.is_streamed = json.value("stream", false);
  if (json.contains("cap")) manifest.cap_bytes = ReadCount(json["cap"]);
  if (version >= 2 || json.contains("expert_form")) {
    const auto form = json.at("expert_form").get<std::string>();
    Require(form == "coded" || form == "plain", "the experts' form is neither coded nor plain");
    manifest.codes_experts = form == "coded";
    manifest.may_hold_coded = true;
  }
  manifest.folder = store;
  if (json.contains("home")) {
    const Json& home = json["home"];
    manifest.home = {home.at("path").get<std::string>(), FromHex(home.at("mark"))};
    if (home.contains("setup_mark")) manifest.setup_mark = FromHex(home["setup_mark"]);
  }
  for (StoredModel& model : manifest.models) {
    const bool is_of_version_01 =
        !manifest.home && !model.is_filled_by_item() && !model.has_digests();
    if (is_of_version_01) model.fingerprint = io::Checksum(manifest.id + model.name);
  }
  Require(!manifest.drives.empty(), "it has no drive");
  Require(manifest.FindModel(kMainModel).has_value(), "it has no main model");
  return manifest;
}

}  // namespace

bool IsRepositoryName(std::string_view text) {
  constexpr std::string_view kAllowed =
      "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-_.";
  const auto is_part = [&](std::string_view part) {
    return IsMadeOf(part, kAllowed) && part[0] != '.';
  };
  const size_t slash = text.find('/');
  return slash != std::string_view::npos && is_part(text.substr(0, slash)) &&
         is_part(text.substr(slash + 1));
}

bool IsCommit(std::string_view text) { return text.size() == 40 && IsDigest(text); }

bool IsPlainName(std::string_view text) {
  return IsMadeOf(text, "abcdefghijklmnopqrstuvwxyz0123456789-");
}

void StoredModel::ImportFrom(const std::vector<fs::path>& folders) {
  if (!imported) imported.emplace();
  imported->folders = folders;
}

bool StoredModel::has_digests() const {
  return std::ranges::none_of(
      files, [](const ModelFile& file) { return file.is_shard && file.digest.empty(); });
}

std::vector<std::string> StoredModel::ShardDigests() const {
  std::vector<std::string> digests;
  for (const ModelFile& file : files) {
    if (file.is_shard) digests.push_back(file.digest);
  }
  return digests;
}

bool Manifest::uses_hub() const {
  return std::ranges::any_of(models,
                             [](const StoredModel& model) { return model.hub.has_value(); });
}

uint64_t Manifest::Layout() const {
  std::set<std::string> parts = {fmt::format("copies {:.6f}", copies)};
  for (const StoreDrive& drive : drives) {
    if (!drive.is_retiring) parts.insert(fmt::format("{} {:.6f}", drive.id, drive.share));
  }
  return io::Checksum(fmt::format("{}", fmt::join(parts, "\n")));
}

std::optional<size_t> Manifest::FindDrive(std::string_view drive_id) const {
  const auto found = std::ranges::find(drives, drive_id, &StoreDrive::id);
  if (found == drives.end()) return std::nullopt;
  return found - drives.begin();
}

const StoreDrive* Manifest::FindUnprovenDrive() const {
  const auto found = std::ranges::find(drives, Ownership::kUnproven, &StoreDrive::ownership);
  return found == drives.end() ? nullptr : &*found;
}

std::optional<size_t> Manifest::FindModel(std::string_view name) const {
  const auto found = std::ranges::find(models, name, &StoredModel::name);
  if (found == models.end()) return std::nullopt;
  return found - models.begin();
}

std::string FormatManifest(const Manifest& manifest, const fs::path& store) {
  const std::vector<size_t>& parts = manifest.share.parts();
  Json json = {{"format", kFormatName}, {"version", manifest.may_hold_coded ? kStoreVersion : 1},
               {"id", manifest.id},     {"copies", manifest.copies},
               {"host", parts.front()}, {"hosts", manifest.share.part_count()}};
  if (parts.size() > 1) json["parts"] = parts;
  if (manifest.may_hold_coded) json["expert_form"] = manifest.codes_experts ? "coded" : "plain";
  if (manifest.is_streamed) json["stream"] = true;
  if (manifest.cap_bytes) json["cap"] = *manifest.cap_bytes;
  if (manifest.home) {
    json["home"] = {{"path", manifest.home->folder.string()}, {"mark", ToHex(manifest.home->mark)}};
    if (manifest.setup_mark != 0) json["home"]["setup_mark"] = ToHex(manifest.setup_mark);
  }
  for (const StoreDrive& drive : manifest.drives) json["drives"].push_back(ToJson(drive, store));
  for (const StoredModel& model : manifest.models) json["models"].push_back(ToJson(model));
  try {
    return json.dump(2) + "\n";
  } catch (const Json::type_error&) {
    const std::string shown = json.dump(2, ' ', false, Json::error_handler_t::replace);
    const size_t fault = shown.find("\uFFFD");
    const size_t first = shown.rfind('"', fault);
    Fail(ErrorKind::kUsage, "the name {} is not UTF-8, so a store cannot record it; rename it",
         shown.substr(first, shown.find('"', fault) + 1 - first));
  }
}

Manifest ReadManifest(const fs::path& file, const fs::path& store) {
  const std::string text = io::ReadWholeFile(file, kLargestManifestBytes);
  try {
    return ParseManifest(text, store);
  } catch (const Json::exception& error) {
    const std::string_view message = error.what();
    Fail(ErrorKind::kCorrupt, "{} is damaged ({})", file.string(),
         message.substr(message.find("] ") + 2, 160));
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::kCorrupt) throw;
    Fail(ErrorKind::kCorrupt, "{} is damaged ({})", file.string(), error.what());
  }
}

bool IsWithin(const fs::path& path, const fs::path& folder) {
  return std::ranges::mismatch(folder, path).in1 == folder.end();
}

fs::path ResolveFolder(const fs::path& folder) {
  const fs::path absolute = fs::absolute(folder.empty() ? "." : folder);
  const auto trim = [](const fs::path& path) {
    return path.has_filename() ? path : path.parent_path();
  };
  fs::path normal = trim(absolute.lexically_normal());
  // A call about another drive may lead here, and that drive would be blamed for the wait.
  if (io::IsHung(normal)) return normal;
  const auto resolve = [absolute, normal] {
    std::error_code error;
    const fs::path resolved = fs::weakly_canonical(absolute, error);
    return error ? normal : resolved;
  };
  return trim(io::CallWithDeadline(normal, resolve).value_or(normal));
}

}  // namespace deltafin::store
