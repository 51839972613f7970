#include "format/checkpoint/digest.h"

#include <fmt/ranges.h>
#include <openssl/evp.h>

#include <array>

#include "base/fail.h"

namespace deltafin {
namespace {

constexpr size_t kSha256Digits = 64;

void Require(int status) {
  if (status != 1) Fail(ErrorKind::kUnsupported, "OpenSSL cannot hash here; check its settings");
}

}  // namespace

bool IsDigest(std::string_view text) {
  return (text.size() == 40 || text.size() == kSha256Digits) &&
         text.find_first_not_of("0123456789abcdef") == std::string_view::npos;
}

std::string Sha256(std::string_view bytes) {
  std::array<unsigned char, kSha256Digits / 2> digest{};
  Require(EVP_Digest(bytes.data(), bytes.size(), digest.data(), nullptr, EVP_sha256(), nullptr));
  return fmt::format("{:02x}", fmt::join(digest, ""));
}

FileDigest::FileDigest(const ModelFile& file)
    : context_(EVP_MD_CTX_new(), EVP_MD_CTX_free), expected_(file.digest) {
  const bool is_git_blob = !expected_.empty() && expected_.size() != kSha256Digits;
  Require(EVP_DigestInit_ex(context_.get(), is_git_blob ? EVP_sha1() : EVP_sha256(), nullptr));
  if (!is_git_blob) return;
  const std::string prefix = fmt::format("blob {}{}", file.bytes, '\0');
  Add(std::as_bytes(std::span(prefix)));
}

void FileDigest::Add(std::span<const std::byte> bytes) {
  Require(EVP_DigestUpdate(context_.get(), bytes.data(), bytes.size()));
}

std::string FileDigest::Finish() {
  std::array<unsigned char, EVP_MAX_MD_SIZE> digest{};
  unsigned length = 0;
  Require(EVP_DigestFinal_ex(context_.get(), digest.data(), &length));
  return fmt::format("{:02x}", fmt::join(digest.begin(), digest.begin() + length, ""));
}

}  // namespace deltafin
