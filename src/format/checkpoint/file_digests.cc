#include "format/checkpoint/file_digests.h"

#include <algorithm>
#include <fstream>

#include "base/bytes.h"
#include "base/fail.h"
#include "base/system/user_folders.h"
#include "format/checkpoint/digest.h"
#include "io/files/file.h"

namespace deltafin {
namespace {

namespace fs = std::filesystem;

constexpr size_t kGitDigestDigits = 40;

// The path of the memo that holds, or would hold, the file's digest.
std::optional<fs::path> FindMemo(const fs::path& path, const io::FileStamp& stamp,
                                 const std::string& like) {
  if (stamp.bytes < kLeastRememberedBytes) return std::nullopt;
  const std::optional<fs::path> cache = UserCacheFolder();
  const std::optional<std::string> version = io::DescribeVersion(path, stamp);
  if (!cache || !version) return std::nullopt;
  return *cache / "digests" / Sha256((like.size() == kGitDigestDigits ? "git " : "") + *version);
}

void Remember(const fs::path& memo, const std::string& digest) {
  std::error_code ignored;  // Without the memo, the file is only hashed again.
  fs::create_directories(memo.parent_path(), ignored);
  std::ofstream(memo) << digest << '\n';
}

// Reads line `number`, counted from 0. Empty unless the line is whole, and is a digest.
std::string ReadDigestLine(const fs::path& path, int number) {
  std::ifstream lines(path);
  std::string line;
  for (int read = 0; read <= number; ++read) std::getline(lines, line);
  if (line.ends_with('\r')) line.pop_back();
  return lines.good() && IsDigest(line) ? line : "";
}

}  // namespace

std::optional<KnownDigest> FindKnownDigest(const fs::path& folder, const std::string& name) {
  // A snapshot links to a blob, which may link to a file that is named by another hash.
  constexpr int kMostLinks = 40;
  fs::path path = folder / name;
  std::error_code error;
  for (int links = 0; links < kMostLinks && fs::is_symlink(path, error); ++links) {
    path = path.parent_path() / fs::read_symlink(path, error);
    if (path.parent_path().filename() == "blobs" && IsDigest(path.filename().string())) {
      return KnownDigest{path.filename().string(),
                         "download it again with `hf download --force-download`, or if you have "
                         "changed it on purpose, put a plain file in place of its link"};
    }
  }
  const fs::path notes = folder / ".cache/huggingface/download" / (name + ".metadata");
  std::string digest = ReadDigestLine(notes, 1);
  if (digest.empty()) return std::nullopt;
  return KnownDigest{std::move(digest),
                     fmt::format("download it again with `hf download --force-download`, or if you "
                                 "have changed it on purpose, delete {}",
                                 notes.string())};
}

std::string DescribeWrongDigest(const fs::path& path) {
  return fmt::format("{} is damaged: it does not have the digest that the hub gave it",
                     path.string());
}

void RequireKnownDigest(const fs::path& folder, const std::string& name, const std::string& found) {
  const std::optional<KnownDigest> known = FindKnownDigest(folder, name);
  if (!known || known->digest == found) return;
  Fail(ErrorKind::kCorrupt, "{}; {}", DescribeWrongDigest(folder / name), known->remedy);
}

std::optional<std::string> RecallDigest(const fs::path& path, const io::FileStamp& stamp,
                                        const std::string& like) {
  const std::optional<fs::path> memo = FindMemo(path, stamp, like);
  const std::string digest = memo ? ReadDigestLine(*memo, 0) : "";
  return digest.empty() ? std::nullopt : std::optional(digest);
}

std::string HashFile(const fs::path& path, const std::string& like, Memo memo,
                     const std::function<void(uint64_t bytes)>& on_bytes) {
  const io::FileStamp stamp = io::FileStamp::OfSettled(path);
  if (const auto recalled = memo == Memo::kUse ? RecallDigest(path, stamp, like) : std::nullopt) {
    on_bytes(stamp.bytes);
    return *recalled;
  }
  const io::File file = io::File::OpenToRead(path);
  if (memo == Memo::kRenew) file.DropPageCache();
  FileDigest hash({.bytes = stamp.bytes, .digest = like});
  Bytes buffer(std::min<uint64_t>(kMiB, stamp.bytes));
  for (uint64_t offset = 0; offset < stamp.bytes; offset += buffer.size()) {
    buffer.resize(std::min<uint64_t>(buffer.size(), stamp.bytes - offset));
    file.Read(offset, buffer);
    hash.Add(buffer);
    on_bytes(buffer.size());
  }
  if (io::FileStamp::Of(path) != stamp) {
    Fail(ErrorKind::kIo, "{} changed while it was read; wait until nothing writes to it",
         path.string());
  }
  std::string digest = hash.Finish();
  if (const std::optional<fs::path> place = FindMemo(path, stamp, like)) Remember(*place, digest);
  return digest;
}

std::vector<std::string> HashFiles(const fs::path& folder, std::span<const std::string> names,
                                   Memo memo, WorkerPool& workers) {
  uint64_t total_bytes = 0;
  for (const std::string& name : names) total_bytes += io::FileStamp::Of(folder / name).bytes;
  ByteProgress progress("Hashing the checkpoint", total_bytes);
  std::vector<std::string> digests(names.size());
  workers.ForEach(names.size(), [&](size_t number) {
    const KnownDigest known = FindKnownDigest(folder, names[number]).value_or(KnownDigest());
    digests[number] =
        HashFile(folder / names[number], known.digest, memo, progress.AddUnless(workers.stop()));
  });
  return digests;
}

}  // namespace deltafin
