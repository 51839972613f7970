#include "image/data_url.h"

#include <cctype>
#include <cstdint>
#include <utility>

#include "base/base64.h"
#include "base/fail.h"
#include "base/strings.h"

namespace deltafin::image {
namespace {

constexpr std::string_view kExample = "data:image/png;base64,...";

std::string DescribeCharacter(uint8_t code) {
  const bool is_printable = code > ' ' && code <= '~';
  return is_printable ? fmt::format("'{}'", static_cast<char>(code))
                      : fmt::format("the byte 0x{:02X}", code);
}

bool HasDataScheme(std::string_view text) { return ToLower(text.substr(0, 5)) == "data:"; }

// Says why DecodeBase64 has refused `text`.
std::string DescribeBase64Fault(std::string_view text) {
  if (HasDataScheme(text)) return "it is a data URL; send only what follows the comma";
  bool is_padded = false;
  for (size_t offset = 0; offset < text.size(); ++offset) {
    const uint8_t code = text[offset];
    is_padded |= code == '=';
    if (code == '=' || kWhitespace.find(code) != std::string_view::npos) continue;
    const bool is_digit = (code < 0x80 && std::isalnum(code) != 0) || code == '+' || code == '/' ||
                          code == '-' || code == '_';
    if (is_digit && !is_padded) continue;
    return fmt::format("it has {} at offset {}{}", DescribeCharacter(code), offset,
                       is_padded ? ", after the padding" : "");
  }
  return "it ends in the middle of a byte";
}

}  // namespace

std::string ReadDataUrl(std::string_view url, std::string_view name) {
  const size_t start = url.find_first_not_of(kWhitespace);
  if (start == std::string_view::npos) {
    Fail(ErrorKind::kInvalidInput, "{} has an empty URL; send a data URL, such as {}", name,
         kExample);
  }
  url.remove_prefix(start);
  if (!HasDataScheme(url)) {
    Fail(ErrorKind::kUnsupported,
         "{} is not a data URL, and Deltafin fetches no URL and opens no path for a client; send a "
         "data URL, such as {}",
         name, kExample);
  }
  const size_t comma = url.find(',');
  if (comma == std::string_view::npos) {
    Fail(ErrorKind::kInvalidInput, "{} is a data URL without a comma; write it as {}", name,
         kExample);
  }
  std::string header = ToLower(url.substr(0, comma));
  std::erase(header, ' ');
  if (!header.ends_with(";base64")) {
    Fail(ErrorKind::kUnsupported, "{} is a data URL that is not marked as base64; write it as {}",
         name, kExample);
  }
  const std::string_view data = url.substr(comma + 1);
  if (std::optional<std::string> bytes = DecodeBase64(data)) return std::move(*bytes);
  Fail(ErrorKind::kInvalidInput, "{} is not valid base64: {}", name, DescribeBase64Fault(data));
}

std::string MakeDataUrl(std::string_view bytes) {
  const char* type = bytes.starts_with("RIFF")   ? "webp"
                     : bytes.starts_with("GIF")  ? "gif"
                     : bytes.starts_with("BM")   ? "bmp"
                     : bytes.starts_with('\xFF') ? "jpeg"
                                                 : "png";
  return fmt::format("data:image/{};base64,", type) + EncodeBase64(bytes);
}

}  // namespace deltafin::image
