#include "base/base64.h"

#include <openssl/evp.h>

#include <algorithm>
#include <array>
#include <climits>
#include <cstdint>

#include "base/error.h"
#include "base/sizes.h"

namespace deltafin {

std::string EncodeBase64(std::string_view bytes) {
  std::string text(DivideUp(bytes.size(), 3) * 4, '\0');
  DELTAFIN_ASSERT(text.size() <= INT_MAX);
  EVP_EncodeBlock(reinterpret_cast<uint8_t*>(text.data()),
                  reinterpret_cast<const uint8_t*>(bytes.data()), bytes.size());
  return text;
}

std::optional<std::string> DecodeBase64(std::string_view text) {
  const size_t end = std::min(text.find('='), text.size());
  for (const char code : text.substr(end)) {
    if (code != '=' && kWhitespace.find(code) == std::string_view::npos) return std::nullopt;
  }
  // EVP_DecodeBlock takes only whole groups of four standard digits, so each block is made so. Zero
  // digits fill the last group, because OpenSSL's count of bytes includes the padding.
  std::string bytes(DivideUp(end, 4) * 3, '\0');
  size_t size = 0;
  std::array<uint8_t, 4 * kKiB> block;
  for (size_t at = 0; at < end;) {
    size_t count = 0;
    for (; at < end && count < block.size(); ++at) {
      const char code = text[at];
      if (code <= ' ' && kWhitespace.find(code) != std::string_view::npos) continue;
      block[count++] = code == '-' ? '+' : (code == '_' ? '/' : code);
    }
    const size_t filled = RoundUp(count, 4);
    std::fill(block.begin() + count, block.begin() + filled, 'A');
    auto* const into = reinterpret_cast<uint8_t*>(bytes.data() + size);
    if (count % 4 == 1 || EVP_DecodeBlock(into, block.data(), filled) < 0) return std::nullopt;
    size += count * 3 / 4;
  }
  bytes.resize(size);
  return bytes;
}

}  // namespace deltafin
