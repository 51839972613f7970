#pragma once

// The digests of a checkpoint's files: those that are known, and those that their bytes have.

#include <cstdint>
#include <filesystem>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "base/sizes.h"
#include "base/threads/worker_pool.h"
#include "format/checkpoint/model_file.h"
#include "io/files/file_stamp.h"

namespace deltafin {

// What the hub's client says that a file's digest is.
struct KnownDigest {
  std::string digest;
  std::string remedy;  // For a file that has another.
};

// From the name of the file's blob in the hub's cache, or from the notes that
// `hf download --local-dir` leaves.
std::optional<KnownDigest> FindKnownDigest(const std::filesystem::path& folder,
                                           const std::string& name);
std::string DescribeWrongDigest(const std::filesystem::path& path);
// Throws kCorrupt if a digest is known for the file, and is not `found`.
void RequireKnownDigest(const std::filesystem::path& folder, const std::string& name,
                        const std::string& found);

// Hashing a large file takes long, so the user's cache folder remembers the digest for as long as
// the file keeps its stamp. Only reading it again finds bytes that a drive has lost.
enum class Memo { kUse, kRenew };
inline constexpr uint64_t kLeastRememberedBytes = 16 * kMiB;

// The digest is of the same kind as `like`, or SHA-256 if that is empty. `on_bytes` is told of the
// progress, and may throw. Throws if the file changes meanwhile.
std::string HashFile(const std::filesystem::path& path, const std::string& like, Memo memo,
                     const std::function<void(uint64_t bytes)>& on_bytes);
// The same if it is remembered, without reading the file.
std::optional<std::string> RecallDigest(const std::filesystem::path& path,
                                        const io::FileStamp& stamp, const std::string& like);

// Hashes the files side by side, each in the way of its known digest, and shows the progress.
std::vector<std::string> HashFiles(const std::filesystem::path& folder,
                                   std::span<const std::string> names, Memo memo,
                                   WorkerPool& workers);

}  // namespace deltafin
