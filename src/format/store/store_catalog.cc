// Reading a store's weights for the engine.

#include <algorithm>
#include <map>
#include <optional>
#include <utility>

#include "base/console.h"
#include "base/fail.h"
#include "format/scale_packing.h"
#include "format/store/store.h"

namespace deltafin {
namespace {

// The reads of the stripes that hold `bytes` of a payload from `first`, into an image from
// `image_offset`. Returns where in the payload the first of those stripes starts.
size_t AppendReads(const Item& item, size_t first, size_t bytes, size_t image_offset,
                   std::vector<BlockRead>& reads) {
  std::optional<size_t> base;
  size_t start = 0;
  for (const Stripe& stripe : item.stripes) {
    if (start >= first + bytes) break;
    if (start + stripe.bytes > first) {
      if (!base) base = start;
      reads.push_back({{stripe.places[0].file, stripe.places[0].offset, stripe.bytes},
                       image_offset + start - *base,
                       {stripe.places.begin() + 1, stripe.places.end()},
                       stripe.checksum});
    }
    start += stripe.bytes;
  }
  return base.value_or(0);
}

std::vector<BlockRead> ReadsOf(const Item& item) {
  std::vector<BlockRead> reads;
  AppendReads(item, 0, item.payload_bytes(), 0, reads);
  return reads;
}

size_t EndOfImage(const std::vector<BlockRead>& reads) {
  if (reads.empty()) return 0;
  return reads.back().image_offset + RoundUp(reads.back().from.bytes, kBlockBytes);
}

// The codes of the three matrices, and then their scales.
Image LayOutExpert(const ModelConfig& config, Encoding encoding) {
  Image image;
  for (const MatrixShape& shape : ExpertShapes(config, encoding)) {
    image.matrices.push_back(
        {shape, std::exchange(image.bytes, image.bytes + shape.value_bytes())});
  }
  for (Image::Matrix& matrix : image.matrices) {
    matrix.scales = std::exchange(image.bytes, image.bytes + matrix.shape.scale_bytes());
  }
  return image;
}

class StoreLocator final : public Locator {
 public:
  // Also fills the catalog's table of files.
  StoreLocator(Store store, size_t model, Catalog& catalog)
      : store_(std::move(store)),
        config_(catalog.config),
        expert_image_(LayOutExpert(config_, catalog.expert_encoding)),
        experts_(config_.expert_count()) {
    std::map<std::string, std::vector<Item>> parts;
    for (size_t group = 0; group < store_.groups.size(); ++group) {
      first_files_.push_back(catalog.table.files.size());
      if (store_.groups[group].model != model) continue;
      const std::vector<FileTable::Entry>& files = store_.groups[group].files;
      catalog.table.files.insert(catalog.table.files.end(), files.begin(), files.end());
      AddGroup(group, parts);
    }
    for (const TensorSpec& spec : ListSpine(config_)) AddTensor(spec, std::move(parts[spec.name]));
  }

  const Store& store() const { return store_; }

  std::vector<StoredRows> LocateMatrix(const TensorSpec& matrix,
                                       size_t /*piece_bytes*/) const override {
    const size_t cols = matrix.shape[1];
    std::vector<StoredRows> pieces;
    for (const Item& part : tensors_.at(matrix.id)) {
      const bool is_packed = part.form == Item::Form::kPackedRows;
      const MatrixShape shape = {is_packed ? Encoding::kPacked : Encoding::kBf16,
                                 part.original_bytes() / 2 / cols, cols, part.escapes};
      const Image image = {{{shape, 0, is_packed ? shape.value_bytes() : 0}},
                           RoundUp(shape.bytes(), kBlockBytes)};
      pieces.push_back({part.first / 2 / cols, {ReadsOf(part), image}});
    }
    return pieces;
  }

  StoredValues LocateValues(TensorId id, size_t first, size_t count) const override {
    const std::vector<Item>& parts = tensors_.at(id);
    StoredValues values = {.is_f32 = parts[0].kind == Item::Kind::kF32};
    const size_t value_bytes = values.is_f32 ? 4 : 2;
    const size_t end = (first + count) * value_bytes;
    for (const Item& part : parts) {
      const size_t from = std::max<size_t>(first * value_bytes, part.first);
      const size_t to = std::min<size_t>(end, part.first + part.original_bytes());
      if (from >= to) continue;
      const bool is_first = values.reads.empty();
      const size_t base =
          AppendReads(part, from - part.first, to - from, EndOfImage(values.reads), values.reads);
      if (is_first) values.offset = from - part.first - base;
    }
    values.image_bytes = EndOfImage(values.reads);
    return values;
  }

  StoredWeights LocateExpert(size_t expert_number) const override {
    const std::optional<Address>& address = experts_[expert_number];
    if (!address) {
      Fail(ErrorKind::kNotFound, "the store {} does not hold expert {} of layer {}",
           store_.folder.string(), expert_number % config_.router.experts,
           config_.dense_layers + expert_number / config_.router.experts);
    }
    const Item item =
        InTable(address->group, store_.groups[address->group].index.At(address->item));
    StoredWeights weights = {ReadsOf(item), {expert_image_.matrices, LargestExpertImage()}};
    if (item.form == Item::Form::kPackedScales) {
      weights.packed_scales = item.payload_bytes() - expert_image_.matrices[0].scales;
    }
    return weights;
  }

  size_t LargestExpertImage() const override {
    return RoundUp(expert_image_.bytes + kMostScaleGrowthBytes, kBlockBytes);
  }

 private:
  struct Address {
    size_t group = 0;
    size_t item = 0;
  };

  // With its files numbered as in the catalog's table.
  Item InTable(size_t group, Item item) const {
    for (Stripe& stripe : item.stripes) {
      for (FilePosition& place : stripe.places) place.file += first_files_[group];
    }
    return item;
  }

  void AddGroup(size_t number, std::map<std::string, std::vector<Item>>& parts) {
    const Group& group = store_.groups[number];
    if (!group.is_stored()) {
      Fail(ErrorKind::kNotFound, "the store {} is not finished; {} to go on with it",
           store_.folder.string(), SuggestCommand("setup", store_.folder));
    }
    for (size_t i = 0; i < group.index.size(); ++i) {
      const Item item = group.index.At(i);
      if (item.kind == Item::Kind::kOther || !item.is_present()) continue;
      store_.RequireWithinReach(group, item);
      if (item.kind == Item::Kind::kExpert) {
        AddExpert(item, {number, i});
      } else {
        parts[item.tensor].push_back(InTable(number, item));
      }
    }
  }

  void AddExpert(const Item& item, Address address) {
    const size_t scale_bytes = expert_image_.bytes - expert_image_.matrices[0].scales;
    const bool has_known_form =
        item.form == Item::Form::kPlain ||
        (item.form == Item::Form::kPackedScales && item.scale_bytes == scale_bytes);
    if (item.first >= experts_.size() || item.original_bytes() != expert_image_.bytes ||
        !has_known_form) {
      FailOnMismatch(fmt::format("expert {}", item.first));
    }
    experts_[item.first] = address;
  }

  void AddTensor(const TensorSpec& spec, std::vector<Item> parts) {
    const bool is_cut_by_rows = spec.is_matrix && spec.id.role != Role::kEmbedding;
    const bool is_f32 = !spec.is_matrix && !parts.empty() && parts[0].kind == Item::Kind::kF32;
    const size_t step = is_cut_by_rows ? 2 * spec.shape[1] : kBlockBytes;
    size_t end = 0;
    for (const Item& part : parts) {
      const bool has_known_form =
          part.form == Item::Form::kPlain ||
          (part.form == Item::Form::kPackedRows && is_cut_by_rows && part.cols == spec.shape[1]);
      if (part.first != end || end % step != 0 || !has_known_form) FailOnMismatch(spec.name);
      end += part.original_bytes();
    }
    if (end != CountValues(spec.shape) * (is_f32 ? 4 : 2)) FailOnMismatch(spec.name);
    tensors_[spec.id] = std::move(parts);
  }

  [[noreturn]] void FailOnMismatch(const std::string& what) const {
    Fail(ErrorKind::kCorrupt, "the store {} does not hold {} as its config calls for; make it anew",
         store_.folder.string(), what);
  }

  Store store_;
  ModelConfig config_;
  Image expert_image_;
  std::vector<size_t> first_files_;  // For each group.
  std::map<TensorId, std::vector<Item>> tensors_;
  std::vector<std::optional<Address>> experts_;
};

// Once for each drive.
void WarnOfLostFiles(const FileTable& table, const Store& store) {
  for (size_t number = 0; number < store.manifest.drives.size(); ++number) {
    const auto lost = std::ranges::find_if(table.files, [&](const FileTable::Entry& file) {
      return file.drive == number && file.is_lost;
    });
    if (lost == table.files.end()) continue;
    const StoreDrive& drive = store.manifest.drives[number];
    Notice(drive.is_missing
               ? fmt::format("the drive at {} is missing, so its data is read from copies; {}",
                             drive.folder.string(), SuggestReconnecting(store.folder))
               : fmt::format("cannot open {}, and going on without it; {}", lost->path.string(),
                             SuggestRepair(store.folder)));
  }
}

}  // namespace

Catalog MakeCatalog(Store store, size_t model) {
  const StoredModel& stored = store.manifest.models[model];
  Catalog catalog = {.config = LoadConfig(FindCopies(store.folder, stored)),
                     .table = {.remedy = SuggestRepair(store.folder)},
                     .expert_encoding = stored.expert_encoding,
                     .identity = stored.identity};
  for (const StoreDrive& drive : store.manifest.drives)
    catalog.table.drives.push_back(drive.folder);
  const auto locator = std::make_shared<StoreLocator>(std::move(store), model, catalog);
  WarnOfLostFiles(catalog.table, locator->store());
  catalog.locator = locator;
  return catalog;
}

}  // namespace deltafin
