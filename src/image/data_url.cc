#include "image/data_url.h"

#include <algorithm>
#include <array>
#include <cstdint>

#include "base/ascii.h"
#include "base/fail.h"

namespace deltafin::image {
namespace {

constexpr std::string_view kWhitespace = " \t\r\n\f\v";
constexpr std::string_view kExample = "data:image/png;base64,...";

constexpr std::string_view kDigits =
    "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";

// What a character is, if it is not a digit from 0 to 63.
constexpr uint8_t kSpace = 64;
constexpr uint8_t kPadding = 65;
constexpr uint8_t kInvalid = 66;

constexpr std::array<uint8_t, 256> kDigitValues = [] {
  std::array<uint8_t, 256> values{};
  values.fill(kInvalid);
  for (size_t i = 0; i < kDigits.size(); ++i) values[static_cast<uint8_t>(kDigits[i])] = i;
  for (const char space : kWhitespace) values[static_cast<uint8_t>(space)] = kSpace;
  values['-'] = values['+'];
  values['_'] = values['/'];
  values['='] = kPadding;
  return values;
}();

std::string DescribeCharacter(uint8_t code) {
  const bool is_printable = code > ' ' && code <= '~';
  return is_printable ? fmt::format("'{}'", static_cast<char>(code))
                      : fmt::format("the byte 0x{:02X}", code);
}

[[noreturn]] void FailNotBase64(std::string_view name, std::string_view fault) {
  Fail(ErrorKind::kInvalidInput, "{} is not valid base64: {}", name, fault);
}

bool HasDataScheme(std::string_view text) { return ToLower(text.substr(0, 5)) == "data:"; }

}  // namespace

std::string DecodeBase64(std::string_view text, std::string_view name) {
  if (HasDataScheme(text))
    FailNotBase64(name, "it is a data URL; send only what follows the comma");
  std::string bytes;
  bytes.reserve(text.size() / 4 * 3 + 2);
  uint32_t bits = 0;
  int bit_count = 0;
  bool is_padded = false;
  for (size_t offset = 0; offset < text.size(); ++offset) {
    const auto code = static_cast<uint8_t>(text[offset]);
    const uint8_t value = kDigitValues[code];
    is_padded |= value == kPadding;
    if (value == kSpace || value == kPadding) continue;
    if (value == kInvalid || is_padded) {
      FailNotBase64(name, fmt::format("it has {} at offset {}{}", DescribeCharacter(code), offset,
                                      is_padded ? ", after the padding" : ""));
    }
    bits = bits << 6 | value;
    bit_count += 6;
    if (bit_count >= 8) {
      bit_count -= 8;
      bytes += static_cast<char>(bits >> bit_count);
    }
  }
  if (bit_count == 6) FailNotBase64(name, "it ends in the middle of a byte");
  return bytes;
}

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
  return DecodeBase64(url.substr(comma + 1), name);
}

std::string MakeDataUrl(std::string_view bytes) {
  const char* type = bytes.starts_with("RIFF")   ? "webp"
                     : bytes.starts_with("GIF")  ? "gif"
                     : bytes.starts_with("BM")   ? "bmp"
                     : bytes.starts_with('\xFF') ? "jpeg"
                                                 : "png";
  std::string url = fmt::format("data:image/{};base64,", type);
  for (; !bytes.empty(); bytes.remove_prefix(std::min<size_t>(3, bytes.size()))) {
    uint32_t bits = 0;
    for (size_t i = 0; i < 3; ++i)
      bits = bits << 8 | (i < bytes.size() ? static_cast<uint8_t>(bytes[i]) : 0);
    for (size_t i = 0; i < 4; ++i)
      url += i <= bytes.size() ? kDigits[bits >> (18 - 6 * i) & 63] : '=';
  }
  return url;
}

}  // namespace deltafin::image
