#include "cli/reports/store_tables.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/sizes.h"
#include "base/strings.h"

namespace deltafin::cli {
namespace {

std::string FormatPart(std::string_view name, const install::StoreContents::Part& part) {
  if (part.original_bytes == 0) return "";
  const double kept =
      static_cast<double>(part.stored_bytes) / static_cast<double>(part.original_bytes);
  return fmt::format("{:<8}{:>10}{:>10}{:>8.1f}%\n", name, FormatBytes(part.original_bytes),
                     FormatBytes(part.stored_bytes), 100 * (1 - kept));
}

std::string DescribeCoding(const install::StoreContents& contents) {
  std::string text;
  if (contents.coded_experts > 0) {
    text += fmt::format("{} coded, and a run does not read the {} of their zeros' signs.\n",
                        contents.coded_experts == 1
                            ? "1 expert is"
                            : fmt::format("{} experts are", contents.coded_experts),
                        FormatBytes(contents.sign_bytes));
  }
  if (contents.unshrunk_experts > 0) {
    text += fmt::format("{} would not shrink, and stayed plain.\n",
                        Counted(contents.unshrunk_experts, "expert"));
  }
  return text;
}

std::string ListImportedFolders(const store::ImportOrigin& origin) {
  std::string text;
  for (const std::filesystem::path& folder : origin.folders)
    text += fmt::format("{:<8}{}\n", "Import", folder.string());
  return text;
}

}  // namespace

std::string FormatDrives(const store::Manifest& manifest, std::span<const uint64_t> drive_bytes) {
  constexpr std::string_view kRow = "{:>8}{:>10}{:>10}  {}{}\n";
  std::string text = fmt::format(kRow, "GB/s", "share", "holds", "drive", "");
  for (size_t i = 0; i < manifest.drives.size(); ++i) {
    const store::StoreDrive& drive = manifest.drives[i];
    const std::string share =
        manifest.copies == 1 ? "mirror" : fmt::format("{:.1f}%", 100 * drive.share);
    text += fmt::format(kRow, drive.gb_s ? fmt::format("{:g}", *drive.gb_s) : "-",
                        drive.is_retiring ? "leaving" : share, FormatBytes(drive_bytes[i]),
                        drive.folder.string(), drive.is_missing ? " (missing)" : "");
  }
  if (manifest.copies > 0 && manifest.copies < 1) {
    text += fmt::format("{:g}% of the data is on every drive; the shares are of the rest.\n",
                        100 * manifest.copies);
  }
  return text;
}

std::string FormatContents(const install::StoreContents& contents) {
  return fmt::format("{:<8}{:>10}{:>10}{:>9}\n", "", "original", "stored", "saved") +
         FormatPart("experts", contents.experts) + FormatPart("spine", contents.spine) +
         FormatPart("the rest", contents.rest) + DescribeCoding(contents);
}

std::string FormatOrigins(const store::Manifest& manifest) {
  std::string text;
  for (const store::StoredModel& model : manifest.models) {
    text += ListImportedFolders(model.imported.value_or(store::ImportOrigin()));
    if (!model.hub) continue;
    text += fmt::format("{:<8}{} at {}{}\n", model.name == store::kMainModel ? "From" : "With",
                        model.hub->repository, model.hub->commit,
                        model.name == store::kMainModel ? "" : ", as " + model.name);
  }
  if (manifest.may_hold_coded)
    text += fmt::format("{:<8}{}\n", "Experts", manifest.codes_experts ? "coded" : "plain");
  if (const ExpertShare& share = manifest.share; !share.is_whole()) {
    text += fmt::format(
        "{:<8}{}, {}\n", "Share", share.ToString(),
        share.has_spine() ? "with the spine, so it can be rank 0" : "without the spine");
  }
  return text;
}

std::string FormatGaps(const store::Manifest& manifest, const install::StoreContents& contents) {
  std::string text;
  if (contents.absent_experts + contents.unverified_experts > 0) {
    text += fmt::format("{} experts are absent, and {} unverified.\n", contents.absent_experts,
                        contents.unverified_experts);
  }
  const auto unchecked = std::ranges::find_if(manifest.models, &store::StoredModel::is_unchecked);
  if (unchecked != manifest.models.end()) {
    text += fmt::format(
        "The import is unchecked: without the hub's digests, damage or another model's experts "
        "could go unseen.\nWith the network, {} to compare it with {}, and to fetch the "
        "settings that images need.\n",
        SuggestCommand("setup", manifest.folder),
        unchecked->imported.value_or(store::ImportOrigin()).repository);
  } else if (contents.unverified_bytes > 0) {
    text += fmt::format("{} in all are unverified: the hub has hashes only for whole shards.\n",
                        FormatBytes(contents.unverified_bytes));
  }
  if (manifest.is_streamed && contents.absent_experts > 0 && unchecked == manifest.models.end()) {
    text += fmt::format(
        "Experts are fetched when they are needed, and kept {}.\n",
        manifest.cap_bytes ? "up to " + FormatBytes(*manifest.cap_bytes) : "while there is room");
  }
  return text;
}

}  // namespace deltafin::cli
