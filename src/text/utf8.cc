#include "text/utf8.h"

#include <utf8proc.h>

#include <algorithm>
#include <array>
#include <cstdint>
#include <cstdlib>
#include <memory>
#include <new>
#include <utility>

#include "base/error.h"

namespace deltafin::text {

using Status = Utf8Character::Status;

Utf8Character FirstCharacter(std::string_view bytes) {
  const uint8_t lead = bytes[0];
  if (lead < 0x80) return {Status::kValid, lead, 1};
  if (lead < 0xC2 || lead > 0xF4) return {Status::kInvalid, kReplacementCharacter, 1};
  const size_t size = lead < 0xE0 ? 2 : (lead < 0xF0 ? 3 : 4);
  // The second byte's range rules out overlong forms, surrogates and all beyond U+10FFFF.
  uint8_t lowest = lead == 0xE0 ? 0xA0 : (lead == 0xF0 ? 0x90 : 0x80);
  uint8_t highest = lead == 0xED ? 0x9F : (lead == 0xF4 ? 0x8F : 0xBF);
  char32_t code = lead & (0x7F >> size);
  for (size_t i = 1; i < size; ++i) {
    if (i == bytes.size()) return {Status::kUnfinished, kReplacementCharacter, i};
    const uint8_t byte = bytes[i];
    if (byte < lowest || byte > highest) return {Status::kInvalid, kReplacementCharacter, i};
    code = code << 6 | (byte & 0x3F);
    lowest = 0x80;
    highest = 0xBF;
  }
  return {Status::kValid, code, size};
}

std::optional<size_t> FindInvalidUtf8(std::string_view bytes) {
  const auto* data = reinterpret_cast<const uint8_t*>(bytes.data());
  for (size_t at = 0; at < bytes.size();) {
    utf8proc_int32_t code = 0;
    const utf8proc_ssize_t size = utf8proc_iterate(data + at, bytes.size() - at, &code);
    if (size < 0) return at;
    at += size;
  }
  return std::nullopt;
}

std::string Utf8Prefix(std::string_view text, size_t bytes) {
  return Utf8Stream().Push(text.substr(0, bytes));
}

void AppendUtf8(char32_t code, std::string& text) {
  std::array<uint8_t, 4> bytes;
  text.append(reinterpret_cast<char*>(bytes.data()), utf8proc_encode_char(code, bytes.data()));
}

std::string ToNfc(std::string_view text) {
  constexpr auto kOptions = static_cast<utf8proc_option_t>(UTF8PROC_STABLE | UTF8PROC_COMPOSE);
  std::string composed;
  while (!text.empty()) {
    // U+11A7 composes with nothing, but utf8proc 2.8 drops it after an open Hangul syllable.
    const size_t end = std::min(text.find("\u11A7", 1), text.size());
    uint8_t* bytes = nullptr;
    const utf8proc_ssize_t size =
        utf8proc_map(reinterpret_cast<const uint8_t*>(text.data()), end, &bytes, kOptions);
    const std::unique_ptr<uint8_t, void (*)(void*)> owner(bytes, std::free);
    if (size == UTF8PROC_ERROR_NOMEM) throw std::bad_alloc();
    DELTAFIN_ASSERT(size >= 0);
    composed.append(reinterpret_cast<char*>(bytes), size);
    text.remove_prefix(end);
  }
  return composed;
}

std::optional<char32_t> JoinSurrogates(char32_t high, char32_t low) {
  if (high < 0xD800 || high > 0xDBFF || low < 0xDC00 || low > 0xDFFF) return std::nullopt;
  return 0x10000 + ((high - 0xD800) << 10) + (low - 0xDC00);
}

std::string Utf8Stream::Push(std::string_view bytes) {
  held_ += bytes;
  std::string text;
  std::string_view rest = held_;
  while (!rest.empty()) {
    const Utf8Character character = FirstCharacter(rest);
    if (character.status == Status::kUnfinished) break;
    AppendUtf8(character.code, text);
    rest.remove_prefix(character.size);
  }
  held_.erase(0, held_.size() - rest.size());
  return text;
}

std::string Utf8Stream::Finish() { return std::exchange(held_, {}).empty() ? "" : "\uFFFD"; }

}  // namespace deltafin::text
