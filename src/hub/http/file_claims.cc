#include "hub/http/file_claims.h"

#include <fmt/format.h>

#include <algorithm>
#include <charconv>

#include "base/strings.h"
#include "store/layout/manifest.h"

namespace deltafin::hub {
namespace {

constexpr size_t kGitDigits = 40;

// The header's hash, or "" unless it has as many digits as `like`. A proxy may have repeated it.
std::string ReadHash(const HttpReply& reply, const std::string& header, const std::string& like) {
  std::string value = ToLower(reply.Header(header));
  value.resize(std::min(value.find(','), value.size()));
  if (value.starts_with("w/")) value.erase(0, 2);
  std::erase(value, '"');
  return IsDigest(value) && value.size() == like.size() ? value : "";
}

std::optional<std::string> FindOtherHash(const HttpReply& reply, const char* header,
                                         const std::string& expected) {
  const std::string found = ReadHash(reply, ToLower(header), expected);
  if (found.empty() || found == expected) return std::nullopt;
  return fmt::format("its {} is {}, not {}", header, found, expected);
}

// The size is all of X-Linked-Size, and follows the slash of Content-Range.
std::optional<std::string> FindOtherSize(const HttpReply& reply, const char* header,
                                         uint64_t expected) {
  const std::string value = reply.Header(ToLower(header));
  const size_t slash = value.find('/');
  const char* start = value.data() + (slash == std::string::npos ? 0 : slash + 1);
  uint64_t found = expected;
  std::from_chars(start, value.data() + value.size(), found);
  if (found == expected) return std::nullopt;
  return fmt::format("its {} gives a size of {} bytes, not {}", header, found, expected);
}

// The hub's own ETag is the digest. A CDN's may be the Xet hash, which looks like a SHA-256, and a
// mirror may pass that on. Only the listing tells them apart.
std::optional<std::string> FindOtherEtag(const HttpReply& reply, const HubFile& file, Hop hop) {
  if (hop.is_vouched_for || ReadHash(reply, "x-linked-etag", file.digest) == file.digest) {
    return std::nullopt;
  }
  std::optional<std::string> other = FindOtherHash(reply, "ETag", file.digest);
  if (!other) return std::nullopt;
  // Other servers than the hub give a plain SHA-1, which is not Git's.
  if (file.digest.size() == kGitDigits) {
    return reply.Header("x-repo-commit").empty() ? std::nullopt : other;
  }
  const std::string xet_hash = file.find_xet_hash();
  const bool is_excused =
      xet_hash.empty() ? !hop.is_on_endpoint : xet_hash == ReadHash(reply, "etag", file.digest);
  return is_excused ? std::nullopt : other;
}

}  // namespace

std::optional<std::string> FindOtherCommit(const HttpReply& reply, const std::string& commit) {
  return FindOtherHash(reply, "X-Repo-Commit", commit);
}

std::optional<std::string> FindContradiction(const HttpReply& reply, const HubFile& file, Hop hop) {
  // An error's headers describe its own page, unless it says that the range is past the file's end.
  constexpr long kRangeNotSatisfiable = 416;
  if (reply.status >= 400 && reply.status != kRangeNotSatisfiable) return std::nullopt;
  if (auto other = FindOtherCommit(reply, file.commit)) return other;
  if (auto other = FindOtherHash(reply, "X-Linked-Etag", file.digest)) return other;
  if (auto other = FindOtherSize(reply, "X-Linked-Size", file.bytes)) return other;
  if (auto other = FindOtherSize(reply, "Content-Range", file.bytes)) return other;
  return FindOtherEtag(reply, file, hop);
}

bool VouchesFor(const HttpReply& reply, const HubFile& file) {
  return ReadHash(reply, "x-linked-etag", file.digest) == file.digest ||
         ReadHash(reply, "etag", file.digest) == file.digest;
}

}  // namespace deltafin::hub
