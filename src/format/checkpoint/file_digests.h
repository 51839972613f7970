#pragma once

// The expected and the actual digests of a checkpoint's files.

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

// A file's digest, as the Hugging Face client recorded it.
struct KnownDigest {
  std::string digest;
  std::string remedy;  // The advice for a file whose digest differs.
};

// Takes the digest from the name of the file's blob in the hub's cache, or from the metadata that
// `hf download --local-dir` leaves.
std::optional<KnownDigest> FindKnownDigest(const std::filesystem::path& folder,
                                           const std::string& name);
std::string DescribeWrongDigest(const std::filesystem::path& path);
// Throws kCorrupt if a digest is known for the file, and is not `found`.
void RequireKnownDigest(const std::filesystem::path& folder, const std::string& name,
                        const std::string& found);

// Whether to use a memoized digest. The user's cache folder keeps a large file's digest while its
// FileStamp is unchanged. Only kRenew, which reads the file again, finds bytes that a drive lost.
enum class Memo { kUse, kRenew };
inline constexpr uint64_t kLeastRememberedBytes = 16 * kMiB;

// Hashes with the algorithm of the digest `like`, or SHA-256 if that is empty. `on_bytes` is told
// of the progress, and may throw. Throws if the file changes meanwhile.
std::string HashFile(const std::filesystem::path& path, const std::string& like, Memo memo,
                     const std::function<void(uint64_t bytes)>& on_bytes);
// What HashFile would return, if that is memoized. The file is not read.
std::optional<std::string> RecallDigest(const std::filesystem::path& path,
                                        const io::FileStamp& stamp, const std::string& like);

// Hashes the files in parallel, each with the algorithm of its known digest, and shows progress.
std::vector<std::string> HashFiles(const std::filesystem::path& folder,
                                   std::span<const std::string> names, Memo memo,
                                   WorkerPool& workers);

}  // namespace deltafin
