#include "measure/model/rig.h"

#ifdef __linux__
#include <linux/magic.h>
#include <sys/mman.h>
#include <sys/vfs.h>
#endif

#include <algorithm>
#include <cstring>
#include <mutex>
#include <nlohmann/json.hpp>
#include <set>
#include <utility>

#include "base/memory_pool.h"
#include "base/threads/worker_pool.h"
#include "io/checksum/checksum.h"
#include "io/files/scratch_file.h"
#include "io/reader/reader.h"
#include "measure/synth/synth.h"
#include "measure/synth/synth_values.h"
#include "store/layout/item_reads.h"
#include "store/striper.h"

namespace deltafin::io {
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Extent, file, offset, bytes)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(FilePosition, file, offset)
}  // namespace deltafin::io

namespace deltafin::store {
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Stripe, bytes, checksum, places)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Item, kind, source, form, cols, escapes, scale_bytes,
                                   coded_bytes, state, checksum, stripes)
}  // namespace deltafin::store

namespace deltafin::measure {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(EmulatedRig::Key, kind, role, rows, cols, escapes_per_1024)

namespace {

using Key = EmulatedRig::Key;

// 2 GB of K3's experts: far more than the caches of a processor or a drive.
constexpr size_t kPoolExperts = 128;
constexpr size_t kPoolEmbeddingRows = 1024;

Key ValuesKey(const TensorSpec& spec) {
  if (spec.id.role != Role::kEmbedding) {
    return {Key::Kind::kValues, spec.id.role, 1, CountValues(spec.shape)};
  }
  return {Key::Kind::kValues, Role::kEmbedding, kPoolEmbeddingRows, spec.shape[1]};
}

Key MatrixKey(const ModelConfig& config, const TensorSpec& matrix, size_t rows) {
  return {Key::Kind::kMatrix, {}, rows, matrix.shape[1], RealEscapesPer1024(config, matrix.id)};
}

Key ExpertKey(size_t expert_number) {
  return {Key::Kind::kExpert, {}, MixBits(expert_number) % kPoolExperts};
}

bool IsCutByRows(const TensorSpec& spec) {
  return spec.is_matrix && spec.id.role != Role::kEmbedding;
}

std::vector<Key> ListKeys(const ModelConfig& config) {
  std::set<Key> keys;
  for (const TensorSpec& spec : ListSpine(config)) {
    if (!IsCutByRows(spec)) {
      keys.insert(ValuesKey(spec));
      continue;
    }
    const std::vector<size_t> cuts = CutRows(spec, kSpinePieceBytes);
    for (size_t i = 1; i < cuts.size(); ++i) {
      keys.insert(MatrixKey(config, spec, cuts[i] - cuts[i - 1]));
    }
  }
  for (size_t number = 0; number < config.expert_count(); ++number) keys.insert(ExpertKey(number));
  return {keys.begin(), keys.end()};
}

// The forms in which the pool has an entry. The spine has one, which belongs to all.
std::vector<std::optional<ExpertForm>> ListForms(const Key& key,
                                                 const std::set<ExpertForm>& forms) {
  if (key.kind != Key::Kind::kExpert) return {std::nullopt};
  return {forms.begin(), forms.end()};
}

store::Item Describe(const Key& key, const WeightLayout& expert, std::optional<ExpertForm> form) {
  const auto of_size = [](size_t bytes) { return std::vector{io::Extent{.bytes = bytes}}; };
  if (key.kind == Key::Kind::kExpert) {
    return {.kind = store::Item::Kind::kExpert,
            .source = of_size(expert.bytes),
            .form = form == ExpertForm::kCoded ? store::Item::Form::kCoded
                                               : store::Item::Form::kPackedScales,
            .scale_bytes = expert.bytes - expert.matrices[0].scales};
  }
  if (key.kind == Key::Kind::kValues && key.role != Role::kEmbedding) {
    return {.kind = store::Item::Kind::kF32, .source = of_size(key.cols * sizeof(float))};
  }
  return {.kind = store::Item::Kind::kBf16,
          .source = of_size(2 * key.rows * key.cols),
          .form = key.kind == Key::Kind::kMatrix ? store::Item::Form::kPackedRows
                                                 : store::Item::Form::kPlain,
          .cols = key.cols};
}

Bytes Draw(const Key& key, const store::Item& item, RandomStream random) {
  Bytes bytes(item.original_bytes());
  if (item.kind == store::Item::Kind::kExpert) {
    FillMxfp4Expert(random, bytes);
  } else if (item.kind == store::Item::Kind::kBf16) {
    FillBf16Rows(random, key.cols, key.escapes_per_1024, bytes);
  } else {
    for (size_t i = 0; i < key.cols; ++i) {
      const float value = DrawParameter(random, key.role);
      std::memcpy(&bytes[i * sizeof value], &value, sizeof value);
    }
  }
  return bytes;
}

// The striper chooses each stripe's length and drive, but its bytes stay where the pool has them.
std::vector<store::Stripe> StripeInPlace(store::Striper& striper, const Key& key,
                                         const store::Item& item, const io::Extent& payload) {
  const bool is_read_by_rows = key.kind == Key::Kind::kValues && key.role == Role::kEmbedding;
  std::vector<store::Stripe> stripes = is_read_by_rows
                                           ? striper.Place(payload.bytes, kValueGranuleBytes)
                                           : striper.PlaceItem(item, payload.bytes);
  uint64_t offset = payload.offset;
  for (store::Stripe& stripe : stripes) {
    stripe.places[0].offset = std::exchange(offset, offset + stripe.bytes);
  }
  return stripes;
}

void LearnChecksums(io::Reader& reader, const io::Extent& payload,
                    std::vector<store::Stripe>& stripes) {
  MemoryPool pool("--ram", SIZE_MAX, MakePageAllocator());
  const Buffer layout =
      pool.Allocate(RoundUp(payload.bytes, io::kBlockBytes), "the rig's checksums");
  reader.ReadNow(std::vector{io::BlockRead{payload}}, layout.data());
  for (store::Stripe& stripe : stripes) {
    stripe.checksum =
        io::Checksum({layout.data() + (stripe.places[0].offset - payload.offset), stripe.bytes});
  }
}

// On tmpfs the processor does the drives' copying, which costs it less from huge pages.
void AskForHugePages([[maybe_unused]] const io::File& file) {
#ifdef __linux__
  constexpr size_t kHugePageBytes = 2 * kMiB;
  constexpr int kCollapse = 25;  // MADV_COLLAPSE, of Linux 6.1, which older C libraries lack.
  struct statfs system = {};
  if (fstatfs(file.descriptor(), &system) != 0 || system.f_type != TMPFS_MAGIC) return;
  const size_t bytes = file.Size();
  void* const pages =
      mmap(nullptr, bytes + kHugePageBytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (pages == MAP_FAILED) return;
  void* const aligned =
      static_cast<std::byte*>(pages) + (0 - reinterpret_cast<uintptr_t>(pages)) % kHugePageBytes;
  if (mmap(aligned, bytes, PROT_READ, MAP_SHARED | MAP_FIXED, file.descriptor(), 0) == aligned) {
    madvise(aligned, bytes, kCollapse);
  }
  munmap(pages, bytes + kHugePageBytes);
#endif
}

io::FileTable ListRigDrives(const std::filesystem::path& folder,
                            const std::shared_ptr<io::File>& file, size_t drives) {
  io::FileTable table = {.remedy = "put the rig in another folder"};
  for (size_t drive = 0; drive < drives; ++drive) {
    table.files.push_back({.path = folder / "deltafin-scratch", .drive = drive, .opened = file});
    table.drives.push_back(folder);
  }
  return table;
}

class RigLocator final : public Locator {
 public:
  RigLocator(const ModelConfig& config, std::map<Key, store::Item> items)
      : config_(config),
        expert_(store::LayOutExpert(config, Encoding::kMxfp4)),
        items_(std::move(items)) {
    for (const TensorSpec& spec : ListSpine(config)) {
      if (!IsCutByRows(spec)) values_.emplace(spec.id, ValuesKey(spec));
    }
    for (const auto& [key, item] : items_) {
      if (key.kind != Key::Kind::kExpert) continue;
      StoredWeights expert = store::LocateExpertItem(item, expert_);
      if (expert.layout.bytes > largest_.layout.bytes) largest_ = std::move(expert);
    }
    largest_.reads.clear();
  }

  std::vector<StoredRows> LocateMatrix(const TensorSpec& matrix,
                                       size_t /*piece_bytes*/) const override {
    const size_t cols = matrix.shape[1];
    const std::vector<size_t> cuts = CutRows(matrix, kSpinePieceBytes);
    std::vector<StoredRows> pieces;
    for (size_t i = 1; i < cuts.size(); ++i) {
      const store::Item& item = items_.at(MatrixKey(config_, matrix, cuts[i] - cuts[i - 1]));
      pieces.push_back({cuts[i - 1], store::LocateRowsItem(item, cols)});
    }
    return pieces;
  }

  StoredValues LocateValues(TensorId id, size_t first, size_t count) const override {
    const Key& key = values_.at(id);
    return store::LocateValuesIn({&items_.at(key), 1}, first % (key.rows * key.cols), count);
  }

  StoredWeights LocateExpert(size_t expert_number) const override {
    return store::LocateExpertItem(items_.at(ExpertKey(expert_number)), expert_);
  }

  size_t LargestExpertBytes() const override { return store::RoomForExpert(expert_); }
  // The pool's experts are drawn alike, so none is much larger than the rest.
  StoredWeights UsualExpert() const override { return largest_; }

 private:
  ModelConfig config_;
  WeightLayout expert_;
  std::map<Key, store::Item> items_;
  std::map<TensorId, Key> values_;
  StoredWeights largest_;
};

}  // namespace

std::string RigConfigJson(size_t layers, ModelFamily family) {
  constexpr size_t kExperts = 896;
  constexpr size_t kVocab = 163'840;
  return SyntheticK3Config(
      {layers, kExperts, RoundUp(kVocab * layers / kRigLayers, kWidthStep), family});
}

ModelConfig RigConfig(size_t layers, ModelFamily family) {
  return ParseConfig(RigConfigJson(layers, family), "the rig's config");
}

size_t ScaleBudget(size_t bytes, size_t layers) {
  const size_t fixed = std::min<size_t>(bytes, 3'000'000'000);
  return layers == kRigLayers ? bytes : fixed + (bytes - fixed) / kRigLayers * layers;
}

EmulatedRig::EmulatedRig(ModelConfig config, const std::set<ExpertForm>& forms,
                         std::filesystem::path folder, size_t threads,
                         const std::function<void(double)>& progress)
    : config_(std::move(config)), folder_(std::move(folder)) {
  const WeightLayout expert = store::LayOutExpert(config_, Encoding::kMxfp4);
  const std::vector<Key> keys = ListKeys(config_);
  uint64_t expected_bytes = 0;
  for (const Key& key : keys) {
    for (const std::optional<ExpertForm> form : ListForms(key, forms))
      expected_bytes += store::ExpectedRoom(Describe(key, expert, form));
  }
  file_ = io::CreateScratchFile(folder_, expected_bytes);

  std::mutex mutex;
  uint64_t pool_bytes = 0;
  WorkerPool({.workers = threads}).ForEach(keys.size(), [&](size_t index) {
    const Key& key = keys[index];
    for (const std::optional<ExpertForm> form : ListForms(key, forms)) {
      store::Item item = Describe(key, expert, form);
      const Bytes payload = store::PackItem(item, Draw(key, item, RandomStream(0, index)));
      std::unique_lock lock(mutex);
      const uint64_t offset = pool_bytes;
      pool_bytes += RoundUp(payload.size(), io::kBlockBytes);
      pool_.emplace(key, Pooled{form, item, {0, offset, payload.size()}});
      progress(std::min(1.0, static_cast<double>(pool_bytes) / expected_bytes));
      lock.unlock();
      file_->Write(offset, payload);
    }
  });
  file_->Resize(pool_bytes);
  file_->Sync();
  file_->DropPageCache();
  AskForHugePages(*file_);
}

std::string EmulatedRig::Stripe(ExpertForm form, std::span<const double> gb_s,
                                size_t threads) const {
  store::Striper striper({gb_s.begin(), gb_s.end()}, 0);
  std::map<Key, store::Item> items;
  std::vector<std::pair<io::Extent, store::Item*>> unchecked;
  for (const auto& [key, pooled] : pool_) {
    if (pooled.form.value_or(form) != form) continue;
    store::Item& item = items.emplace(key, pooled.item).first->second;
    item.stripes = StripeInPlace(striper, key, item, pooled.payload);
    unchecked.emplace_back(pooled.payload, &item);
  }
  const io::FileTable table = ListRigDrives(folder_, file_, gb_s.size());
  io::Reader reader(table, io::OpenUncached(table));
  WorkerPool({.workers = threads}).ForEach(unchecked.size(), [&](size_t index) {
    LearnChecksums(reader, unchecked[index].first, unchecked[index].second->stripes);
  });
  return nlohmann::json{{"drives", gb_s.size()}, {"items", items}}.dump();
}

Catalog EmulatedRig::Open(const ModelConfig& config, const std::filesystem::path& folder,
                          const std::shared_ptr<io::File>& file, const std::string& striping) {
  const nlohmann::json json = nlohmann::json::parse(striping);
  return {.config = config,
          .table = ListRigDrives(folder, file, json["drives"]),
          .locator = std::make_shared<RigLocator>(config,
                                                  json["items"].get<std::map<Key, store::Item>>())};
}

}  // namespace deltafin::measure
