// Reading a store's weights for the engine.

#include <algorithm>
#include <map>
#include <optional>
#include <utility>

#include "base/console.h"
#include "base/fail.h"
#include "io/watchdog/deadline.h"
#include "store/drives/drives.h"
#include "store/layout/expert_sizes.h"
#include "store/layout/item_reads.h"
#include "store/store.h"
#include "store/store_provenance.h"

namespace deltafin::store {
namespace {

void NoteCopies(const Group& group, const Item& item, io::FileTable& table) {
  for (const Stripe& stripe : item.weight_stripes()) {
    if (stripe.places.size() == 1) {
      table.redundant_drives.erase(group.files[stripe.places[0].file].drive);
    } else {
      table.largest_copied_bytes = std::max(table.largest_copied_bytes, stripe.bytes);
    }
  }
}

class StoreLocator final : public Locator {
 public:
  // Also fills the catalog's table of files.
  StoreLocator(Store store, size_t model, ItemLookup look_up_expert, Catalog& catalog)
      : store_(std::move(store)),
        look_up_expert_(std::move(look_up_expert)),
        config_(catalog.config),
        expert_layout_(LayOutExpert(config_, catalog.expert_encoding)),
        experts_(config_.expert_count()) {
    std::map<std::string, std::vector<Item>> parts;
    ExpertSizes sizes(expert_layout_);
    for (size_t group = 0; group < store_.groups.size(); ++group) {
      first_files_.push_back(catalog.table.files.size());
      if (store_.groups[group].model != model) continue;
      const std::vector<io::FileTable::Entry>& files = store_.groups[group].files;
      catalog.table.files.insert(catalog.table.files.end(), files.begin(), files.end());
      AddGroup(group, parts, sizes, catalog.table);
    }
    usual_expert_ = sizes.Usual();
    largest_expert_bytes_ = sizes.LargestBytes();
    if (!catalog.share.has_spine()) return;
    for (const TensorSpec& spec : ListSpine(config_)) AddTensor(spec, std::move(parts[spec.name]));
  }

  const Store& store() const { return store_; }

  std::vector<StoredRows> LocateMatrix(const TensorSpec& matrix,
                                       size_t /*piece_bytes*/) const override {
    const size_t cols = matrix.shape[1];
    std::vector<StoredRows> pieces;
    for (const Item& part : tensors_.at(matrix.id)) {
      pieces.push_back({part.first / 2 / cols, LocateRowsItem(part, cols)});
    }
    return pieces;
  }

  StoredValues LocateValues(TensorId id, size_t first, size_t count) const override {
    return LocateValuesIn(tensors_.at(id), first, count);
  }

  StoredWeights LocateExpert(size_t expert_number) const override {
    StoredWeights expert = LocateOrEstimateExpert(expert_number);
    if (expert.reads.empty()) {
      Fail(ErrorKind::kNotFound, "the store {} does not hold expert {} of layer {}; {}",
           store_.folder.string(), expert_number % config_.router.experts,
           config_.dense_layers + expert_number / config_.router.experts,
           SuggestCommand("setup --full", store_.folder));
    }
    return expert;
  }

  StoredWeights LocateOrEstimateExpert(size_t expert_number) const override {
    const std::optional<ItemAddress>& address = experts_[expert_number];
    if (!address) {
      return TypicalExpert(expert_layout_, store_.manifest.codes_experts
                                               ? Item::Form::kCoded
                                               : Item::Form::kPackedScales);
    }
    Item item = look_up_expert_ ? look_up_expert_(*address)
                                : store_.groups[address->group].index.At(address->item);
    if (!item.is_present()) return TypicalExpert(expert_layout_, item.form);
    return LocateExpertItem(InTable(address->group, std::move(item)), expert_layout_);
  }

  size_t LargestExpertBytes() const override { return largest_expert_bytes_; }
  StoredWeights UsualExpert() const override { return usual_expert_; }

 private:
  // The item, with its files renumbered as in the catalog's table.
  Item InTable(size_t group, Item item) const {
    for (Stripe& stripe : item.stripes) {
      for (io::FilePosition& place : stripe.places) place.file += first_files_[group];
    }
    return item;
  }

  void AddGroup(size_t number, std::map<std::string, std::vector<Item>>& parts, ExpertSizes& sizes,
                io::FileTable& table) {
    const Group& group = store_.groups[number];
    if (!group.is_stored()) FailUnfinished();
    for (size_t i = 0; i < group.index.size(); ++i) {
      const Item item = group.index.At(i);
      if (item.kind == Item::Kind::kOther || !store_.IsInShare(group, item)) continue;
      if (item.is_present()) {
        store_.RequireWithinReach(group, item.weight_stripes());
        NoteCopies(group, item, table);
      }
      if (item.kind == Item::Kind::kExpert) {
        AddExpert(item, {number, i});
        sizes.Add(number, item);
      } else if (item.is_present()) {
        parts[item.tensor].push_back(InTable(number, item));
      } else {
        FailUnfinished();
      }
    }
  }

  void AddExpert(const Item& item, ItemAddress address) {
    const size_t scale_bytes = expert_layout_.bytes - expert_layout_.matrices[0].scales;
    const bool has_known_form =
        item.form == Item::Form::kPlain ||
        (item.form != Item::Form::kPackedRows && item.scale_bytes == scale_bytes);
    if (item.first >= experts_.size() || item.original_bytes() != expert_layout_.bytes ||
        !has_known_form) {
      FailOnMismatch(fmt::format("expert {}", item.first));
    }
    experts_[item.first] = address;
  }

  void AddTensor(const TensorSpec& spec, std::vector<Item> parts) {
    const bool is_cut_by_rows = spec.is_matrix && spec.id.role != Role::kEmbedding;
    const bool is_f32 = !spec.is_matrix && !parts.empty() && parts[0].kind == Item::Kind::kF32;
    const size_t step = is_cut_by_rows ? 2 * spec.shape[1] : io::kBlockBytes;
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

  [[noreturn]] void FailUnfinished() const {
    Fail(ErrorKind::kNotFound, "the store {} is not finished; {} to go on with it",
         store_.folder.string(), SuggestCommand("setup", store_.folder));
  }

  [[noreturn]] void FailOnMismatch(const std::string& what) const {
    Fail(ErrorKind::kCorrupt, "the store {} does not hold {} as its config calls for; make it anew",
         store_.folder.string(), what);
  }

  Store store_;
  ItemLookup look_up_expert_;
  ModelConfig config_;
  WeightLayout expert_layout_;
  StoredWeights usual_expert_;
  size_t largest_expert_bytes_ = 0;
  std::vector<size_t> first_files_;  // Each group's first file in the catalog's table.
  std::map<TensorId, std::vector<Item>> tensors_;
  std::vector<std::optional<ItemAddress>> experts_;
};

// Prints at most one notice for each drive.
void WarnOfLostFiles(const io::FileTable& table, const Store& store) {
  for (size_t number = 0; number < store.manifest.drives.size(); ++number) {
    const auto lost = std::ranges::find_if(table.files, [&](const io::FileTable::Entry& file) {
      return file.drive == number && file.is_lost;
    });
    const StoreDrive& drive = store.manifest.drives[number];
    // Whoever found it hung has said so.
    if (lost == table.files.end() || io::IsHung(drive.folder)) continue;
    Notice(drive.is_missing
               ? fmt::format("the drive at {} is missing, so its data is read from copies; {}",
                             drive.folder.string(), SuggestReconnecting(store.folder))
               : fmt::format("cannot open {}, and going on without it; {}", lost->path.string(),
                             SuggestRepair(store.folder)));
  }
}

}  // namespace

Catalog MakeCatalog(Store store, size_t model, ItemLookup look_up_expert) {
  const StoredModel& stored = store.manifest.models[model];
  Catalog catalog = {.config = LoadConfig(FindCopies(store.folder, stored)),
                     .table = {.remedy = SuggestRepair(store.folder)},
                     .expert_encoding = stored.expert_encoding,
                     .identity = stored.identity};
  // Assigned apart: GCC 12 destroys a nested aggregate twice if a later initializer throws.
  catalog.provenance = ReadStoreProvenance(store, model);
  if (stored.name == kMainModel) catalog.share = store.manifest.share;
  for (const StoreDrive& drive : store.manifest.drives) {
    catalog.table.redundant_drives.insert(catalog.table.drives.size());  // NoteCopies may erase it.
    catalog.table.drives.push_back(drive.folder);
  }
  catalog.table.find_files = [finder = std::make_shared<DriveFinder>(store.manifest)](
                                 size_t drive) { return finder->FindDataFolder(drive); };
  const auto locator =
      std::make_shared<StoreLocator>(std::move(store), model, std::move(look_up_expert), catalog);
  WarnOfLostFiles(catalog.table, locator->store());
  catalog.locator = locator;
  return catalog;
}

}  // namespace deltafin::store
