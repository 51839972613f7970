#include "text/text_file.h"

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstdio>
#include <memory>

#include "base/fail.h"
#include "base/sizes.h"
#include "base/strings.h"
#include "text/utf8.h"

namespace deltafin::text {
namespace {

constexpr size_t kMaxTextBytes = 256'000'000;

std::string_view WithoutByteOrderMark(std::string_view bytes) {
  return bytes.substr(bytes.starts_with("\xEF\xBB\xBF") ? 3 : 0);
}

// A zero byte is valid UTF-8, but only binary files and wider encodings have any.
void CheckIsText(std::string_view text, std::string_view name) {
  const size_t offset = std::min(text.find('\0'), FindInvalidUtf8(text).value_or(text.size()));
  if (offset == text.size()) return;
  const std::string_view before = text.substr(0, offset);
  const size_t line_start = before.rfind('\n') + 1;  // npos + 1 is 0.
  // A single line may be any line of a batch file.
  const std::string line = text.find('\n') == std::string_view::npos
                               ? ""
                               : fmt::format(" of line {}", std::ranges::count(before, '\n') + 1);
  Fail(ErrorKind::kInvalidInput,
       "{} is not valid UTF-8 text: byte {}{} is 0x{:02X}; save it as UTF-8", name,
       offset - line_start + 1, line, static_cast<uint8_t>(text[offset]));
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

}  // namespace

std::string ReadBytes(const std::filesystem::path& path) {
  const std::string name = path.string();
  const std::unique_ptr<std::FILE, int (*)(FILE*)> file(std::fopen(name.c_str(), "rb"),
                                                        std::fclose);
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
  const std::string_view text = WithoutByteOrderMark(bytes);
  CheckIsText(text, name);
  return ReplaceAll(text, "\r\n", "\n");
}

std::string ReadTextFile(const std::filesystem::path& path) {
  return DecodeText(ReadBytes(path), path.string());
}

std::vector<std::string> ReadUncheckedLines(const std::filesystem::path& path) {
  const std::string text = ReplaceAll(WithoutByteOrderMark(ReadBytes(path)), "\r\n", "\n");
  if (text.find('\0') != std::string::npos) CheckIsText(text, path.string());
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
