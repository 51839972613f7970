#include "text/text_file.h"

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstdio>
#include <memory>

#include "base/fail.h"
#include "base/sizes.h"
#include "text/utf8.h"

namespace deltafin::text {
namespace {

using namespace std::string_view_literals;

constexpr size_t kMaxTextBytes = 256'000'000;

size_t LastLineNumber(std::string_view text) { return std::ranges::count(text, '\n') + 1; }

std::string ConvertUtf16(std::string_view bytes, bool big_endian, std::string_view name) {
  if (bytes.size() % 2 != 0) {
    Fail(ErrorKind::kInvalidInput,
         "{} begins as UTF-16 but ends in the middle of a character; save it again as UTF-8", name);
  }
  const auto unit_at = [&](size_t at) -> char32_t {
    if (at == bytes.size()) return 0;
    const uint8_t first = bytes[at];
    const uint8_t second = bytes[at + 1];
    return big_endian ? first << 8 | second : second << 8 | first;
  };
  std::string text;
  for (size_t at = 0; at < bytes.size(); at += 2) {
    const char32_t unit = unit_at(at);
    if (!IsSurrogate(unit)) {
      AppendUtf8(unit, text);
    } else if (const std::optional<char32_t> code = JoinSurrogates(unit, unit_at(at + 2))) {
      AppendUtf8(*code, text);
      at += 2;
    } else {
      Fail(ErrorKind::kInvalidInput,
           "{} is not valid UTF-16: line {} has half of a surrogate pair; save it again as UTF-8",
           name, LastLineNumber(text));
    }
  }
  return text;
}

std::string ApplyByteOrderMark(std::string_view bytes, std::string_view name) {
  if (bytes.starts_with("\xFF\xFE\0\0"sv) || bytes.starts_with("\0\0\xFE\xFF"sv)) {
    Fail(ErrorKind::kInvalidInput, "{} is UTF-32; save it as UTF-8", name);
  }
  if (bytes.starts_with("\xFF\xFE")) return ConvertUtf16(bytes.substr(2), false, name);
  if (bytes.starts_with("\xFE\xFF")) return ConvertUtf16(bytes.substr(2), true, name);
  if (bytes.starts_with("\xEF\xBB\xBF")) bytes.remove_prefix(3);
  return std::string(bytes);
}

void CheckIsText(std::string_view text, std::string_view name) {
  if (const size_t zero = text.find('\0'); zero != std::string_view::npos) {
    Fail(ErrorKind::kInvalidInput,
         "{} has a zero byte on line {}, so it is a binary file or UTF-16 without a byte-order "
         "mark; save it as UTF-8 text",
         name, LastLineNumber(text.substr(0, zero)));
  }
  if (const std::optional<size_t> offset = FindInvalidUtf8(text)) {
    const std::string_view before = text.substr(0, *offset);
    const size_t line_start = before.rfind('\n') + 1;  // npos + 1 is 0.
    // A single line may be any line of a batch file.
    const std::string line = text.find('\n') == std::string_view::npos
                                 ? ""
                                 : fmt::format(" of line {}", LastLineNumber(before));
    Fail(ErrorKind::kInvalidInput,
         "{} is not valid UTF-8: byte {}{} is 0x{:02X}; save it as UTF-8, or convert it "
         "with a command like `iconv -f WINDOWS-1252 -t UTF-8`",
         name, *offset - line_start + 1, line, static_cast<uint8_t>(text[*offset]));
  }
}

void DropReturnsBeforeNewlines(std::string& text) {
  size_t kept = std::min(text.find('\r'), text.size());
  for (size_t at = kept; at < text.size(); ++at) {
    if (text[at] != '\r' || text[at + 1] != '\n') text[kept++] = text[at];
  }
  text.resize(kept);
}

// Reads to the end without asking for the size, which a pipe does not have. An interrupted read is
// an error, so that Ctrl-C ends a wait for input.
std::string ReadAll(std::FILE* file, std::string_view name) {
  std::string bytes;
  std::array<char, 64 * kKiB> buffer;
  while (std::feof(file) == 0) {
    const size_t count = std::fread(buffer.data(), 1, buffer.size(), file);
    if (std::ferror(file) != 0) {
      const int number = errno;
      if (number == EISDIR) {
        Fail(ErrorKind::kInvalidInput, "{} is a folder; name a file", name);
      }
      Fail(number == EINTR ? ErrorKind::kCancelled : ErrorKind::kIo, "cannot read {}: {}", name,
           DescribeErrno(number));
    }
    if (bytes.size() + count > kMaxTextBytes) {
      Fail(ErrorKind::kInvalidInput, "{} is over {}, far more than a model can take", name,
           FormatBytes(kMaxTextBytes));
    }
    bytes.append(buffer.data(), count);
  }
  return bytes;
}

struct FileCloser {
  void operator()(std::FILE* file) const { std::fclose(file); }
};

}  // namespace

std::string ReadBytes(const std::filesystem::path& path) {
  const std::string name = path.string();
  const std::unique_ptr<std::FILE, FileCloser> file(std::fopen(name.c_str(), "rb"));
  if (!file) {
    const int number = errno;
    if (number == ENOENT || number == ENOTDIR) {
      Fail(ErrorKind::kNotFound, "there is no file '{}'; check the path", name);
    }
    Fail(ErrorKind::kIo, "cannot open {}: {}", name, DescribeErrno(number));
  }
  return ReadAll(file.get(), name);
}

std::string DecodeText(std::string_view bytes, std::string_view name) {
  std::string text = ApplyByteOrderMark(bytes, name);
  CheckIsText(text, name);
  DropReturnsBeforeNewlines(text);
  return text;
}

std::string ReadTextFile(const std::filesystem::path& path) {
  return DecodeText(ReadBytes(path), path.string());
}

std::vector<std::string> ReadUncheckedLines(const std::filesystem::path& path) {
  std::string text = ApplyByteOrderMark(ReadBytes(path), path.string());
  // In the first line, a zero tells of the whole file.
  const std::string_view first = std::string_view(text).substr(0, text.find('\n'));
  if (first.find('\0') != std::string_view::npos) CheckIsText(first, path.string());
  DropReturnsBeforeNewlines(text);
  const char end = text.find('\n') == std::string::npos ? '\r' : '\n';
  std::vector<std::string> lines;
  for (size_t start = 0; start < text.size(); start += lines.back().size() + 1) {
    lines.push_back(text.substr(start, text.find(end, start) - start));
  }
  return lines;
}

std::string ReadStandardInput() {
  constexpr std::string_view kName = "standard input";
  return DecodeText(ReadAll(stdin, kName), kName);
}

}  // namespace deltafin::text
