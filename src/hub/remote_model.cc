#include "hub/remote_model.h"

#include <algorithm>
#include <tuple>
#include <utility>

#include "base/fail.h"
#include "format/checkpoint/digest.h"
#include "hub/repository.h"
#include "io/checksum/checksum.h"
#include "io/files/file.h"

namespace deltafin::hub {
namespace {

namespace fs = std::filesystem;

constexpr size_t kMostReads = 6;

}  // namespace

RemoteModel::RemoteModel(std::shared_ptr<HubClient> client, store::StoredModel model)
    : client_(std::move(client)),
      model_(std::move(model)),
      origin_(model_.hub.value_or(store::HubOrigin())),
      copies_(model_, client_->settings().cache) {
  DELTAFIN_ASSERT(model_.hub.has_value());
}

std::string RemoteModel::NameOf(size_t file) const {
  return origin_.repository + '/' + model_.files[file].name;
}

bool RemoteModel::IsWithinReach(size_t file) const {
  return !client_->settings().is_offline || copies_.Find(file);
}

void RemoteModel::Read(size_t file, const FileRange& range, const RequestContext& context) const {
  if (const std::optional<fs::path> path = copies_.FindToUse(file, context.cancellation)) {
    const io::File copy = io::File::OpenToRead(*path);
    uint64_t offset = range.offset;
    for (const std::span<std::byte> buffer : range.into) {
      copy.Read(std::exchange(offset, offset + buffer.size()), buffer);
    }
    if (context.on_bytes) context.on_bytes(range.bytes());
    return;
  }
  const ModelFile& listed = model_.files[file];
  const HubFile wanted = {
      .url = fmt::format("{}/{}/resolve/{}/{}", client_->settings().endpoint, origin_.repository,
                         origin_.commit, EscapeForUrl(listed.name, "/")),
      .name = NameOf(file),
      .commit = origin_.commit,
      .digest = listed.digest,
      .bytes = listed.bytes,
      .find_xet_hash = [&] { return FindXetHash(file, context); }};
  client_->GetRange(wanted, range, context);
}

std::string RemoteModel::FindXetHash(size_t file, const RequestContext& context) const {
  const std::scoped_lock lock(xet_mutex_);
  if (!xet_hashes_) xet_hashes_ = ListXetHashes(*client_, origin_, context);
  return (*xet_hashes_)[model_.files[file].digest];
}

void RemoteModel::Read(std::span<const std::vector<io::Extent>> extents,
                       std::span<const std::span<std::byte>> into,
                       const RequestContext& context) const {
  struct Segment {
    io::Extent from;
    std::span<std::byte> into;
  };
  std::vector<Segment> segments;
  for (size_t i = 0; i < extents.size(); ++i) {
    std::span<std::byte> rest = into[i];
    for (const io::Extent& extent : extents[i]) {
      segments.push_back({extent, rest.first(extent.bytes)});
      rest = rest.subspan(extent.bytes);
    }
  }
  std::ranges::sort(segments, {}, [](const Segment& segment) {
    return std::tuple(segment.from.file, segment.from.offset);
  });
  for (auto next = segments.begin(); next != segments.end();) {
    const size_t file = next->from.file;
    FileRange range = {next->from.offset};
    for (uint64_t end = range.offset;
         next != segments.end() && next->from.file == file && next->from.offset == end; ++next) {
      range.into.push_back(next->into);
      end += next->from.bytes;
    }
    Read(file, range, context);
  }
}

Bytes RemoteModel::Read(const std::vector<io::Extent>& extents,
                        const RequestContext& context) const {
  Bytes bytes(io::TotalBytes(extents));
  const std::span<std::byte> into(bytes);
  Read({&extents, 1}, {&into, 1}, context);
  return bytes;
}

Bytes RemoteModel::ReadUntilRepeated(const std::vector<io::Extent>& extents,
                                     std::vector<uint64_t> known,
                                     const RequestContext& context) const {
  for (size_t reads = 0; reads < kMostReads; ++reads) {
    Bytes bytes = Read(extents, context);
    const uint64_t checksum = io::Checksum(bytes);
    if (std::ranges::count(known, checksum) > 0) return bytes;
    known.push_back(checksum);
  }
  Fail(ErrorKind::kNetwork,
       "the bytes of {} differ each time that they are fetched; check any proxy, HF_ENDPOINT, and "
       "this machine's memory",
       NameOf(extents[0].file));
}

std::string RemoteModel::ReadWhole(size_t file, const RequestContext& context) const {
  std::string text(model_.files[file].bytes, '\0');
  const std::span<std::byte> bytes = std::as_writable_bytes(std::span(text));
  for (size_t reads = 0; reads < kMostReads; ++reads) {
    Read(file, {0, {bytes}}, context);
    FileDigest digest(model_.files[file]);
    digest.Add(bytes);
    if (digest.Matches()) return text;
    copies_.Distrust(file);
  }
  Fail(ErrorKind::kCorrupt,
       "{} never has the hash that the hub lists; check any proxy, and HF_ENDPOINT", NameOf(file));
}

}  // namespace deltafin::hub
