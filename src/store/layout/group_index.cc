#include "store/layout/group_index.h"

#include <optional>
#include <utility>

#include "base/fail.h"
#include "base/sizes.h"
#include "io/checksum/checksum.h"
#include "io/files/file.h"

namespace deltafin::store {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kMagic = "deltafin index 1\n";
constexpr size_t kLargestIndexBytes = 256 * kMiB;

[[noreturn]] void FailDamaged(const fs::path& path) {
  Fail(ErrorKind::kCorrupt, "{} is damaged", path.string());
}

template <typename Word>
void AppendWord(std::string& bytes, Word word) {
  bytes.append(reinterpret_cast<const char*>(&word), sizeof(word));
}

template <typename Word>
Word LoadWord(std::string_view bytes) {
  Word word = 0;
  bytes.copy(reinterpret_cast<char*>(&word), sizeof(word));
  return word;
}

class RecordWriter {
 public:
  void Number(uint64_t number) {
    for (; number >= 0x80; number >>= 7) body_ += static_cast<char>(number | 0x80);
    body_ += static_cast<char>(number);
  }
  void Hash(uint64_t hash) { AppendWord(body_, hash); }
  void Text(std::string_view text) {
    Number(text.size());
    body_ += text;
  }

  std::string Finish() const {
    std::string record;
    AppendWord(record, static_cast<uint32_t>(body_.size()));
    record += body_;
    AppendWord(record, io::Checksum(record));
    return record;
  }

 private:
  std::string body_;
};

// The length of the record at the start of `bytes`, unless it is cut short or damaged.
std::optional<size_t> CheckRecord(std::string_view bytes) {
  if (bytes.size() < sizeof(uint32_t)) return std::nullopt;
  const size_t checked = sizeof(uint32_t) + LoadWord<uint32_t>(bytes);
  if (bytes.size() < checked + sizeof(uint64_t)) return std::nullopt;
  if (io::Checksum(bytes.substr(0, checked)) != LoadWord<uint64_t>(bytes.substr(checked))) {
    return std::nullopt;
  }
  return checked + sizeof(uint64_t);
}

// Reads a record that has passed CheckRecord.
class RecordReader {
 public:
  RecordReader(std::string_view record, const fs::path& path)
      : body_(record.substr(sizeof(uint32_t), LoadWord<uint32_t>(record))), path_(path) {}

  uint64_t Number() {
    uint64_t number = 0;
    for (int shift = 0; shift < 64; shift += 7) {
      const auto byte = static_cast<uint8_t>(Take(1)[0]);
      number |= uint64_t{byte & 0x7FU} << shift;
      if (byte < 0x80) return number;
    }
    FailDamaged(path_);
  }
  uint64_t Below(uint64_t end) {
    const uint64_t number = Number();
    if (number >= end) FailDamaged(path_);
    return number;
  }
  // Reads a count of the entries that follow, each of which is at least a byte long.
  size_t Count() { return Below(body_.size()); }
  template <typename Enum>
  Enum Choice(Enum last) {
    return static_cast<Enum>(Below(static_cast<uint64_t>(last) + 1));
  }
  uint64_t Hash() { return LoadWord<uint64_t>(Take(sizeof(uint64_t))); }
  std::string Text() { return std::string(Take(Number())); }
  bool is_at_end() const { return body_.empty(); }

 private:
  std::string_view Take(size_t bytes) {
    if (bytes > body_.size()) FailDamaged(path_);
    return std::exchange(body_, body_.substr(bytes)).substr(0, bytes);
  }

  std::string_view body_;
  const fs::path& path_;
};

std::string EncodeIndex(const IndexHeader& header, const std::vector<Item>& items) {
  RecordWriter out;
  out.Text(header.store_id);
  out.Text(header.group);
  out.Number(header.generation);
  out.Hash(header.layout);
  out.Number(header.files.size());
  for (const DataFile& file : header.files) {
    out.Text(file.drive_id);
    out.Text(file.name);
  }
  out.Number(items.size());
  if (header.compactions > 0 || header.codes_experts) out.Number(header.compactions);
  if (header.codes_experts) out.Number(1);
  std::string bytes = std::string(kMagic) + out.Finish();
  for (size_t number = 0; number < items.size(); ++number) {
    bytes += EncodeItemRecord(number, items[number]);
  }
  return bytes;
}

IndexHeader DecodeHeader(RecordReader& in, const fs::path& path) {
  IndexHeader header = {in.Text(), in.Text(), in.Number(), in.Hash()};
  header.files.resize(in.Count());
  for (DataFile& file : header.files) {
    file = {in.Text(), in.Text()};
    if (!file.name.ends_with(".dat") || fs::path(file.name).has_parent_path()) FailDamaged(path);
  }
  return header;
}

}  // namespace

std::string EncodeItemRecord(size_t number, const Item& item) {
  RecordWriter out;
  out.Number(number);
  out.Number(static_cast<uint64_t>(item.kind));
  out.Text(item.tensor);
  out.Number(item.first);
  out.Number(item.source.size());
  for (const io::Extent& extent : item.source) {
    out.Number(extent.file);
    out.Number(extent.offset);
    out.Number(extent.bytes);
  }
  out.Number(static_cast<uint64_t>(item.form));
  out.Number(item.cols);
  out.Number(item.escapes);
  out.Number(item.scale_bytes);
  if (item.form == Item::Form::kCoded) out.Number(item.coded_bytes);
  out.Number(static_cast<uint64_t>(item.state));
  out.Hash(item.checksum);
  out.Number(item.stripes.size());
  for (const Stripe& stripe : item.stripes) {
    out.Number(stripe.bytes);
    out.Hash(stripe.checksum);
    out.Number(stripe.places.size());
    for (const io::FilePosition& place : stripe.places) {
      out.Number(place.file);
      out.Number(place.offset);
    }
  }
  return out.Finish();
}

GroupIndex::GroupIndex(const IndexHeader& header, const std::vector<Item>& items)
    : GroupIndex(EncodeIndex(header, items), header.group) {}

GroupIndex GroupIndex::Read(const fs::path& path) {
  const io::File file = io::File::OpenToRead(path);
  const uint64_t size = file.Size();
  if (size > kLargestIndexBytes) FailDamaged(path);
  std::string bytes(size, '\0');
  file.Read(0, std::as_writable_bytes(std::span(bytes)));
  return {std::move(bytes), path};
}

GroupIndex::GroupIndex(std::string bytes, fs::path path)
    : bytes_(std::move(bytes)), path_(std::move(path)) {
  const std::string_view all = bytes_;
  const auto header_bytes =
      all.starts_with(kMagic) ? CheckRecord(all.substr(kMagic.size())) : std::nullopt;
  if (!header_bytes) FailDamaged(path_);
  RecordReader in(all.substr(kMagic.size()), path_);
  header_ = DecodeHeader(in, path_);
  const size_t items = in.Below(all.size());
  if (!in.is_at_end()) header_.compactions = in.Number();
  if (!in.is_at_end()) header_.codes_experts = in.Below(2) == 1;

  size_t offset = kMagic.size() + *header_bytes;
  while (const std::optional<size_t> length = CheckRecord(all.substr(offset))) {
    const size_t number = RecordReader(all.substr(offset), path_).Below(items);
    if (records_.size() < items) {
      if (number != records_.size()) FailDamaged(path_);
      records_.emplace_back();
    } else {
      ++stale_records_;
    }
    records_[number] = offset;
    offset += *length;
  }
  if (records_.size() < items) FailDamaged(path_);
  // Whatever follows the last whole record is an append that has not finished.
  const std::string_view tail = all.substr(offset);
  has_damaged_tail_ = tail.size() >= sizeof(uint32_t) + LoadWord<uint32_t>(tail) + sizeof(uint64_t);
  bytes_.resize(offset);
}

Item GroupIndex::At(size_t number) const {
  RecordReader in(std::string_view(bytes_).substr(records_[number]), path_);
  in.Number();
  Item item = {.kind = in.Choice(Item::Kind::kExpert), .tensor = in.Text(), .first = in.Number()};
  item.source.resize(in.Count());
  for (io::Extent& extent : item.source) extent = {in.Number(), in.Number(), in.Number()};
  item.form = in.Choice(Item::Form::kCoded);
  item.cols = in.Number();
  item.escapes = in.Number();
  item.scale_bytes = in.Number();
  if (item.form == Item::Form::kCoded) item.coded_bytes = in.Number();
  item.state = in.Choice(Item::State::kVerified);
  item.checksum = in.Hash();
  item.stripes.resize(in.Count());
  for (Stripe& stripe : item.stripes) {
    stripe.bytes = in.Number();
    stripe.checksum = in.Hash();
    stripe.places.resize(in.Count());
    for (io::FilePosition& place : stripe.places)
      place = {in.Below(header_.files.size()), in.Number()};
  }
  if (!item.IsConsistent()) FailDamaged(path_);
  return item;
}

std::vector<Item> GroupIndex::Items() const {
  std::vector<Item> items(size());
  for (size_t number = 0; number < size(); ++number) items[number] = At(number);
  return items;
}

}  // namespace deltafin::store
