#include "install/import/loose_files.h"

#include <algorithm>
#include <cstring>

#include "base/fail.h"
#include "base/strings.h"
#include "format/checkpoint/shard_index.h"
#include "install/import/folders.h"
#include "io/files/file.h"
#include "open/foreign_install.h"

namespace deltafin::install {

namespace fs = std::filesystem;

LooseFiles::LooseFiles(const store::StoredModel& model, const ModelConfig& config)
    : config_(config), expert_layout_(config), experts_(config.expert_count()) {
  DELTAFIN_ASSERT(model.imported.has_value());
  const std::span<const fs::path> folders = model.imported->folders;
  const std::optional<fs::path> root = FindUpstreamRoot(folders);
  std::map<size_t, std::string> early;
  for (const fs::path& folder : folders.subspan(root ? 1 : 0)) AddExperts(folder, early);
  for (const auto& [number, path] : early) {
    if (!npz_ && experts_[number].empty()) npz_ = path;
  }
  if (!root) return;
  root_ = *root;
  const auto shards = ReadUpstreamInventory(*root / "k3-meta" / kUpstreamInventoryName);
  for (const UpstreamShard& shard : shards) {
    const auto file = std::ranges::find(model.files, shard.name, &ModelFile::name);
    if (file == model.files.end() || file->bytes != shard.file_bytes) {
      Fail(ErrorKind::kCorrupt,
           "the inventory in {} is of another model than {}, which has no {} of {} bytes; name the "
           "install's own repository, or give --from only its folders of experts",
           root->string(), model.hub ? model.hub->repository : "the store's", shard.name,
           shard.file_bytes);
    }
    AddTensors(*root / "k3-resident/tensors", shard, file - model.files.begin());
  }
  if (!model.hub && model.source.empty()) AddMetadata(*root / "k3-meta", shards, model.files);
}

void LooseFiles::AddMetadata(const fs::path& folder, const std::vector<UpstreamShard>& shards,
                             const std::vector<ModelFile>& files) {
  for (size_t file = 0; file < files.size(); ++file) {
    const ModelFile& wanted = files[file];
    const auto shard = std::ranges::find(shards, wanted.name, &UpstreamShard::name);
    if (shard != shards.end()) {
      SupplyStart(file, shard->RebuildHeader().header);
    } else if (wanted.name == kShardIndexName) {
      SupplyStart(file, RebuildShardIndex(shards));
    } else if (io::FileStamp::Of(folder / wanted.name).bytes == wanted.bytes) {
      SupplyStart(file, io::ReadWholeFile(folder / wanted.name, wanted.bytes));
    }
  }
}

void LooseFiles::SupplyStart(size_t file, std::string bytes) {
  pieces_[{file, 0}] = {.bytes = bytes.size(), .text = std::move(bytes)};
}

void LooseFiles::AddExperts(const fs::path& folder, std::map<size_t, std::string>& early) {
  std::error_code error;
  for (fs::directory_iterator entry(folder, error); !error && entry != end(entry);
       entry.increment(error)) {
    const std::string& path = entry->path().native();
    const auto name = ExpertFileName::Parse(entry->path().filename().native());
    if (!name) continue;
    if (name->layer < config_.dense_layers || name->layer >= config_.layers() ||
        name->expert >= config_.router.experts) {
      unfit_.push_back(path + " is no expert of this model");
      continue;
    }
    const size_t number = config_.ExpertNumber(name->layer, name->expert);
    if (name->is_npz) {
      early.emplace(number, path);
      continue;
    }
    std::error_code ignored;
    const io::FileStamp stamp = io::FileStamp::Of(entry->path());
    if (!entry->is_regular_file(ignored)) {
      unfit_.push_back(path + " leads to no file");
    } else if (!expert_layout_.Fits(stamp.bytes)) {
      unfit_.push_back(
          fmt::format("{} has {} bytes, not {}", path, stamp.bytes, expert_layout_.raw_bytes()));
    } else {
      std::vector<File>& copies = experts_[number];
      const auto same = std::ranges::find_if(copies, [&](const File& copy) {
        return copy.stamp == stamp && fs::equivalent(copy.path, path, ignored);
      });
      copies.push_back({path, stamp, static_cast<size_t>(same - copies.begin())});
      ++expert_files_;
    }
  }
  if (error && error != std::errc::no_such_file_or_directory)
    Fail(ErrorKind::kIo, "cannot list {}: {}", folder.string(), error.message());
}

void LooseFiles::AddTensors(const fs::path& folder, const UpstreamShard& shard, size_t file) {
  for (const TensorEntry& tensor : shard.tensors) {
    std::string_view name = tensor.name;
    if (tensor.bytes == 0 || (Consume(name, config_.tensor_prefix) && ExpertTensor::Parse(name)))
      continue;
    const fs::path path = folder / tensor.name;
    const io::FileStamp stamp = io::FileStamp::Of(path);
    if (stamp.bytes == tensor.bytes) {
      pieces_[{file, tensor.offset}] = {tensor.bytes, {path.string(), stamp}};
    } else if (stamp.inode != 0) {
      unfit_.push_back(
          fmt::format("{} has {} bytes, not {}", path.string(), stamp.bytes, tensor.bytes));
    }
  }
}

void LooseFiles::VisitPieces(const store::Item& item, const PieceVisitor& visit) const {
  size_t start = 0;
  for (const auto& [file, offset, bytes] : item.source) {
    auto next = pieces_.upper_bound({file, offset});
    if (next != pieces_.begin()) --next;
    for (; next != pieces_.end() && next->first < std::pair(file, offset + bytes); ++next) {
      const auto& [place, piece] = *next;
      const uint64_t first = std::max(place.second, offset);
      const uint64_t end = std::min<uint64_t>(place.second + piece.bytes, offset + bytes);
      if (place.first != file || first >= end) continue;
      visit(piece, {&piece.file, first - place.second, static_cast<size_t>(start + first - offset),
                    static_cast<size_t>(end - first)});
    }
    start += bytes;
  }
}

bool LooseFiles::Covers(const store::Item& item) const {
  if (item.kind == store::Item::Kind::kExpert) return !CopiesOf(item).empty();
  size_t bytes = 0;
  VisitPieces(item, [&](const Piece& /*piece*/, const Overlap& part) { bytes += part.bytes; });
  return bytes == item.original_bytes();
}

std::span<const LooseFiles::File> LooseFiles::CopiesOf(const store::Item& item) const {
  if (!item.is_mxfp4_expert() || item.first >= experts_.size()) return {};
  return experts_[item.first];
}

std::vector<LooseFiles::Overlap> LooseFiles::OverlapsOf(const store::Item& item) const {
  std::vector<Overlap> overlaps;
  VisitPieces(item, [&](const Piece& piece, const Overlap& part) {
    if (piece.text.empty()) overlaps.push_back(part);
  });
  return overlaps;
}

std::vector<size_t> LooseFiles::ListCopies(const store::Item& item) const {
  if (item.kind != store::Item::Kind::kExpert) return {0};
  const std::span<const File> copies = CopiesOf(item);
  std::vector<size_t> numbers;
  for (size_t copy = 0; copy < copies.size(); ++copy) {
    if (copies[copy].same_as == copy) numbers.push_back(copy);
  }
  return numbers;
}

Bytes LooseFiles::Read(const store::Item& item, size_t copy) const {
  if (item.kind == store::Item::Kind::kExpert) {
    const File& file = CopiesOf(item)[copy];
    Bytes bytes(file.stamp.bytes);
    io::File::OpenToRead(file.path).Read(0, bytes);
    return expert_layout_.Decode(bytes, file.path);
  }
  Bytes original(item.original_bytes());
  VisitPieces(item, [&](const Piece& piece, const Overlap& part) {
    if (piece.text.empty()) {
      io::File::OpenToRead(piece.file.path)
          .Read(part.offset, std::span(original).subspan(part.start, part.bytes));
    } else {
      std::memcpy(&original[part.start], &piece.text[part.offset], part.bytes);
    }
  });
  return original;
}

std::string LooseFiles::NameOf(const store::Item& item, size_t copy) const {
  if (item.kind == store::Item::Kind::kExpert) {
    if (copy < CopiesOf(item).size()) return CopiesOf(item)[copy].path;
    return fmt::format("L{}-E{}.bin", config_.dense_layers + item.first / config_.router.experts,
                       item.first % config_.router.experts);
  }
  if (const std::vector<Overlap> parts = OverlapsOf(item); !parts.empty() && Covers(item))
    return parts[0].file->path;
  return item.tensor.empty() ? "a tensor outside the spine, such as the vision tower's"
                             : config_.tensor_prefix + item.tensor;
}

}  // namespace deltafin::install
