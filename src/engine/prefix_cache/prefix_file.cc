#include "engine/prefix_cache/prefix_file.h"

#include <algorithm>
#include <array>
#include <sstream>

#include "base/fail.h"
#include "base/sizes.h"
#include "format/checkpoint/digest.h"
#include "io/checksum/checksum.h"
#include "io/files/private_files.h"
#include "io/files/raw_values.h"

namespace deltafin {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kMagic = "DFINPREF";
constexpr uint32_t kVersion = 1;
constexpr size_t kFixedBytes = 32;
constexpr size_t kMostTextBytes = 64 * kMiB;
constexpr size_t kChunkValues = kMiB / sizeof(float);

std::string FormatHeader(const PrefixHeader& header) {
  std::string text = header.arithmetic + '\n' + header.name + '\n';
  for (const std::string& block : header.blocks) text += block + '\n';
  std::string bytes(kMagic);
  io::Append<uint32_t>(bytes, std::array{kVersion, static_cast<uint32_t>(text.size())});
  io::Append<uint64_t>(bytes, std::array<uint64_t, 2>{header.fingerprint, header.logit_count});
  bytes += text;
  io::Append<uint64_t>(bytes, std::array{io::Checksum(bytes)});
  return bytes;
}

// Calls visit(chunk, host memory of its size) in the order of the file.
template <typename Visit>
void ForEachChunk(std::span<const Rows> parts, const Visit& visit) {
  std::vector<float> buffer;
  for (const Rows& part : parts) {
    for (size_t row = 0; row < part.count; ++row) {
      for (size_t first = 0; first < part.width; first += kChunkValues) {
        buffer.resize(std::min(kChunkValues, part.width - first));
        visit(part.Slice(row, 1).Columns(first, buffer.size()), std::span(buffer));
      }
    }
  }
}

uint64_t ChecksumOfAll(const std::vector<uint64_t>& checksums) {
  return io::Checksum(std::as_bytes(std::span(checksums)));
}

}  // namespace

PrefixKeys::PrefixKeys(const SequenceInput& input)
    : input_(input), block_starts_(1, std::string(input.scope)) {
  for (size_t end = kCacheBlockPositions; end < size(); end += kCacheBlockPositions)
    block_starts_.push_back(Of(end));
}

std::string PrefixKeys::Of(size_t length) const {
  DELTAFIN_ASSERT(length > 0 && length <= size());
  const size_t block = (length - 1) / kCacheBlockPositions;
  std::string bytes = block_starts_[block];
  const size_t start = block * kCacheBlockPositions;
  io::Append(bytes, input_.tokens.first(length).subspan(start));
  for (const PromptImage& image : input_.images) {
    if (image.position >= start && image.position < length)
      bytes += fmt::format("\nimage {} {}", image.position, image.digest);
  }
  return Sha256(bytes);
}

uint64_t PrefixFileBytes(const PrefixHeader& header, std::span<const Rows> parts) {
  size_t values = header.logit_count;
  for (const Rows& part : parts) values += part.count * part.width;
  return FormatHeader(header).size() + values * sizeof(float) + sizeof(uint64_t);
}

void WritePrefixFile(const fs::path& folder, const PrefixHeader& header,
                     std::span<const float> logits, Backend& backend, std::span<const Rows> parts) {
  DELTAFIN_ASSERT(logits.size() == header.logit_count);
  const io::File file = io::File::Create(folder / (header.name + ".new"));
  io::MakePrivateFile(file.path());
  uint64_t offset = 0;
  const auto write = [&](std::span<const std::byte> bytes) {
    file.Write(offset, bytes);
    offset += bytes.size();
    return io::Checksum(bytes);
  };
  std::error_code error;
  try {
    const std::string head = FormatHeader(header);
    write(std::as_bytes(std::span(head)));
    std::vector<uint64_t> checksums = {write(std::as_bytes(logits))};
    ForEachChunk(parts, [&](Rows chunk, std::span<float> values) {
      backend.Read(chunk, values);
      checksums.push_back(write(std::as_bytes(values)));
    });
    const std::array last = {ChecksumOfAll(checksums)};
    write(std::as_bytes(std::span(last)));
  } catch (const Error&) {
    fs::remove(file.path(), error);
    throw;
  }
  fs::rename(file.path(), folder / header.name, error);
  if (error) Fail(ErrorKind::kIo, "cannot rename {}: {}", file.path().string(), error.message());
}

PrefixFileReader::PrefixFileReader(const fs::path& path) : file_(io::File::OpenToRead(path)) {
  const auto read_start = [&](size_t count) {
    Require(file_.Size() >= count);
    std::string bytes(count, '\0');
    file_.Read(0, std::as_writable_bytes(std::span(bytes)));
    return bytes;
  };
  const std::string fixed = read_start(kFixedBytes);
  const size_t text_bytes = io::ValueAt<uint32_t>(fixed, 12);
  Require(fixed.starts_with(kMagic) && text_bytes <= kMostTextBytes);
  if (const auto version = io::ValueAt<uint32_t>(fixed, 8); version != kVersion) {
    Fail(ErrorKind::kUnsupported, "{} is of version {}, and this program knows version {}",
         path.string(), version, kVersion);
  }
  values_at_ = kFixedBytes + text_bytes + sizeof(uint64_t);
  const std::string whole = read_start(values_at_);
  const std::string_view checked = std::string_view(whole).substr(0, kFixedBytes + text_bytes);
  Require(io::Checksum(checked) == io::ValueAt<uint64_t>(whole, checked.size()));

  header_.fingerprint = io::ValueAt<uint64_t>(fixed, 16);
  header_.logit_count = io::ValueAt<uint64_t>(fixed, 24);
  std::istringstream lines(whole.substr(kFixedBytes, text_bytes));
  std::getline(lines, header_.arithmetic);
  std::getline(lines, header_.name);
  for (std::string block; std::getline(lines, block);) header_.blocks.push_back(block);
  if (header_.name != path.filename())
    Fail(ErrorKind::kUnsupported, "{} is of another model or text", path.string());
}

std::vector<float> PrefixFileReader::Read(Backend& backend, std::span<const Rows> parts) const {
  return Read(parts, [&](std::span<const float> values, Rows to) { backend.Write(values, to); });
}

std::vector<float> PrefixFileReader::Read(
    std::span<const Rows> parts,
    const std::function<void(std::span<const float>, Rows)>& fill) const {
  Require(header_.logit_count < file_.Size() && file_.Size() == PrefixFileBytes(header_, parts));
  uint64_t offset = values_at_;
  const auto read = [&](std::span<std::byte> bytes) {
    file_.Read(offset, bytes);
    offset += bytes.size();
    return io::Checksum(bytes);
  };
  std::vector<float> logits(header_.logit_count);
  std::vector<uint64_t> checksums = {read(std::as_writable_bytes(std::span(logits)))};
  ForEachChunk(parts, [&](Rows chunk, std::span<float> values) {
    checksums.push_back(read(std::as_writable_bytes(values)));
    fill(values, chunk);
  });
  std::array<uint64_t, 1> last{};
  read(std::as_writable_bytes(std::span(last)));
  Require(last[0] == ChecksumOfAll(checksums));
  return logits;
}

void PrefixFileReader::Require(bool is_sound) const {
  if (!is_sound) Fail(ErrorKind::kCorrupt, "{} is damaged", file_.path().string());
}

}  // namespace deltafin
