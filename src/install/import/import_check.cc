#include "install/import/import_check.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <atomic>
#include <cstring>
#include <numeric>

#include "base/fail.h"
#include "base/system/user_folders.h"
#include "format/checkpoint/digest.h"
#include "format/checkpoint/file_digests.h"
#include "install/setup/download.h"
#include "install/store_contents.h"
#include "io/checksum/checksum.h"
#include "store/store_provenance.h"

namespace deltafin::install {
namespace {

namespace fs = std::filesystem;

constexpr size_t kSpotBytes = 4096;
// Spot checks of so few items refuse most mixtures in seconds, before any hashing or download.
constexpr size_t kSampleStride = 128;
// More wrong items than these are no accident.
constexpr size_t kMostDamagedItems = 4;
constexpr size_t kMostNamedItems = 6;
constexpr size_t kStoredItemsSampled = 64;

// Whether the copy differs nearly everywhere, and not because it was zeroed.
bool SeemsForeign(const Bytes& copy, const Bytes& original) {
  constexpr size_t kParts = 16;
  if (copy.size() != original.size()) return false;
  size_t differing = 0;
  for (size_t part = 0; part < kParts; ++part) {
    const size_t first = part * copy.size() / kParts;
    const auto bytes = std::span(copy).subspan(first, (part + 1) * copy.size() / kParts - first);
    const bool is_blank = std::ranges::all_of(bytes, [](std::byte b) { return b == std::byte(); });
    differing += !is_blank && std::memcmp(bytes.data(), &original[first], bytes.size()) != 0;
  }
  return 4 * differing >= 3 * kParts;
}

std::vector<uint64_t> ListChecksums(std::span<const Bytes> copies) {
  std::vector<uint64_t> checksums(copies.size());
  std::ranges::transform(copies, checksums.begin(),
                         [](const Bytes& copy) { return io::Checksum(copy); });
  return checksums;
}

// Such as "1-40, 52".
std::string FormatRuns(const std::set<size_t>& numbers) {
  std::string text;
  for (const size_t number : numbers) {
    if (!numbers.contains(number - 1)) {
      text += fmt::format("{}{}", text.empty() ? "" : ", ", number);
    } else if (!numbers.contains(number + 1)) {
      text += fmt::format("-{}", number);
    }
  }
  return text;
}

}  // namespace

Bytes TryToRead(const LooseFiles& files, const store::Item& item, size_t copy) {
  try {
    return files.Read(item, copy);
  } catch (const Error& error) {
    std::error_code ignored;
    if ((error.kind() != ErrorKind::kCorrupt && error.kind() != ErrorKind::kIo) ||
        !fs::exists(files.NameOf(item, copy), ignored)) {
      throw;
    }
    Notice(error.what());
    return {};
  }
}

std::vector<size_t> FindEqual(std::span<const Bytes> copies, const Bytes& original) {
  std::vector<size_t> equal;
  for (size_t copy = 0; copy < copies.size(); ++copy) {
    if (copies[copy].size() == original.size() &&
        std::memcmp(copies[copy].data(), original.data(), original.size()) == 0)
      equal.push_back(copy);
  }
  return equal;
}

std::vector<size_t> SpotCheck(const hub::RemoteModel& remote, const store::Item& item,
                              std::span<const Bytes> copies, const hub::RequestContext& context) {
  // An expert's first scales follow its first values in the shard, so one request gets both.
  std::vector<io::Extent> spots;
  std::vector<size_t> starts;
  size_t start = 0;
  for (size_t number = 0; number < item.source.size(); start += item.source[number++].bytes) {
    if (number != 0 && (number != kExpertMatrices || !item.is_mxfp4_expert())) continue;
    const auto& [file, offset, bytes] = item.source[number];
    const size_t spot = std::min(bytes, std::clamp<size_t>(bytes / 8, 32, kSpotBytes));
    const size_t skipped = number == 0 ? bytes - spot : 0;
    spots.push_back({file, offset + skipped, spot});
    starts.push_back(start + skipped);
  }
  std::vector<Bytes> samples(copies.size());
  for (size_t copy = 0; copy < copies.size(); ++copy) {
    for (size_t i = 0; i < spots.size() && !copies[copy].empty(); ++i) {
      const auto first = copies[copy].begin() + starts[i];
      samples[copy].insert(samples[copy].end(), first, first + spots[i].bytes);
    }
  }
  return FindEqual(samples, remote.ReadUntilRepeated(spots, ListChecksums(samples), context));
}

void FailOnNpz(const fs::path& file) {
  Fail(ErrorKind::kUnsupported,
       "{} is in upstream's early form, which is not imported; convert such files with upstream's "
       "`deltafin warm-expert-cache --convert-npz`, or move them away to have them downloaded",
       file.string());
}

ImportCheck::ImportCheck(const store::Store& store, const LooseFiles& files,
                         const std::set<store::ItemAddress>& offered,
                         const std::shared_ptr<hub::HubClient>& client, Replacing replacing)
    : store_(store),
      files_(files),
      offered_(offered),
      replacing_(model().hub ? replacing : Replacing::kNothing),
      layout_(store, store.main_model()),
      depths_(model().files.size(), model().hub ? Depth::kSample : Depth::kWhole) {
  if (model().hub) {
    remote_ = std::make_unique<hub::RemoteModel>(client, model());
    return;
  }
  store::StoredModel checkpoint = model();
  checkpoint.imported.reset();
  if (!checkpoint.source.empty()) checkpoint_.emplace(checkpoint, store.folder);
}

void ImportCheck::ReadUpstreamHashes() {
  const fs::path hashes = files_.root() / "k3-experts-scale4/scale4-manifest.json";
  if (files_.root().empty() || !upstream_hashes_.empty() || !fs::exists(hashes)) return;
  try {
    upstream_hashes_ = ReadScale4Hashes(hashes);
  } catch (const Error& error) {
    Notice(fmt::format("{}, so its hashes are not compared", error.what()));
  }
}

void ImportCheck::Run(const WorkerOptions& workers, const WorkerOptions& connections) {
  WorkerPool hashers(workers);
  WorkerPool comparers(remote_ ? connections : workers);
  if (!remote_ && !offered_.empty()) ReadUpstreamHashes();
  while (true) {
    Comparisons needed, sampled;
    std::vector<size_t> whole;
    for (size_t file = 0; file < depths_.size(); ++file) PlanShard(file, needed, sampled, whole);
    const size_t rejections = rejected_.size();
    try {
      Compare(sampled, 0, comparers);
    } catch (const Error& error) {
      if (error.kind() != ErrorKind::kNetwork) throw;  // The digests are at hand.
    }
    RefuseIfMixed(true, comparers);
    Compare(needed, kMaxDownloadOutageS, comparers);
    RefuseIfMixed(false, comparers);
    if (rejected_.size() > rejections) continue;
    if (whole.empty()) break;

    uint64_t bytes = 0;
    for (const size_t file : whole) bytes += model().files[file].bytes;
    ByteProgress progress("Rebuilding and hashing the shards", bytes);
    hashers.ForEach(whole.size(), [&](size_t number) {
      const size_t file = whole[number];
      if (Hash(file, progress.AddUnless(hashers.stop()))) return;
      if (!remote_)
        Fail(ErrorKind::kCorrupt, "{}; download it again",
             DescribeWrongDigest(model().source / model().files[file].name));
      depths_[file] = static_cast<Depth>(static_cast<int>(depths_[file]) + 1);
    });
  }
  size_t named = 0;
  for (const std::string& copy : std::exchange(bad_copies_, {})) {
    if (named++ == kMostNamedItems) return Notice("and so are others");
    Notice(copy);
  }
}

bool ImportCheck::IsSuspect(store::ItemAddress address, const store::Item& item) const {
  if (rejected_.contains(address)) return false;
  if (!item.is_present()) return offered_.contains(address);
  return remote_ != nullptr && model().is_unchecked() &&
         item.state == store::Item::State::kUnverified;
}

ImportCheck::Prospect ImportCheck::FindProspect(size_t file) const {
  if (model().files[file].digest.empty()) return Prospect::kNeverWhole;
  Prospect prospect = Prospect::kWholeNow;
  for (const store::ItemAddress address : layout_.ItemsOf(file)) {
    store::Item item = layout_.At(address);
    // A rejected item leaves the store before the import counts as checked.
    const bool is_rejected =
        rejected_.contains(address) && (!item.is_present() || model().is_unchecked());
    if (!is_rejected && (item.is_present() || checkpoint_ || files_.Covers(item))) continue;
    item.state = store::Item::State::kAbsent;
    if (!NeedsDownload(store_, store_.groups[address.group], item)) return Prospect::kNeverWhole;
    prospect = Prospect::kWholeLater;
  }
  return prospect;
}

void ImportCheck::PlanShard(size_t file, Comparisons& needed, Comparisons& sampled,
                            std::vector<size_t>& whole) {
  if (!model().files[file].is_shard || passed_.contains(file)) return;
  std::vector<store::ItemAddress> suspects = layout_.ItemsOf(file);
  std::erase_if(suspects, [&](auto address) { return !IsSuspect(address, layout_.At(address)); });
  if (suspects.empty() || depths_[file] == Depth::kGivenUp) return;
  const Prospect prospect = FindProspect(file);
  if (prospect == Prospect::kWholeNow) whole.push_back(file);
  for (size_t number = 0; number < suspects.size(); ++number) {
    const store::Item item = layout_.At(suspects[number]);
    // A download that completes a shard would replace all of it without asking why it is wrong.
    const bool is_unhashed = prospect == Prospect::kNeverWhole ||
                             (prospect == Prospect::kWholeLater && item.is_present());
    const Depth depth = std::max(depths_[file], is_unhashed ? Depth::kSpot : Depth::kSample);
    const Depth done = FindVerdict(suspects[number]).depth;
    if (done < depth) {
      needed[suspects[number]] = depth;
    } else if (done == Depth::kSample && item.kind != store::Item::Kind::kOther &&
               ((suspects.size() - 1 - number) % kSampleStride == 0 || number == 1)) {
      sampled[suspects[number]] = Depth::kSpot;
    }
  }
}

void ImportCheck::Compare(const Comparisons& comparisons, double max_outage_s,
                          WorkerPool& workers) {
  const std::vector<std::pair<store::ItemAddress, Depth>> tasks(comparisons.begin(),
                                                                comparisons.end());
  uint64_t bytes = 0;
  for (const auto& [address, depth] : tasks) bytes += layout_.At(address).original_bytes();
  ByteProgress progress(remote_ ? "Comparing files with the hub" : "Comparing the copies", bytes);
  workers.ForEach(tasks.size(), [&](size_t number) {
    const auto& [address, depth] = tasks[number];
    if (remote_) {
      CompareWithHub(address, depth, {&workers.stop(), max_outage_s});
    } else {
      CompareCopies(address);
    }
    progress.Add(layout_.At(address).original_bytes());
  });
}

void ImportCheck::CompareWithHub(store::ItemAddress address, Depth depth,
                                 const hub::RequestContext& context) {
  const store::Item item = layout_.At(address);
  std::vector<Bytes> copies;
  for (const size_t copy : item.is_present() ? std::vector<size_t>{0} : files_.ListCopies(item))
    copies.push_back(ReadCopy(address, copy));
  // The first bytes of such an item are a header, which is the hub's own.
  if (depth == Depth::kSpot && item.kind != store::Item::Kind::kOther) {
    const std::vector<size_t> sound = SpotCheck(*remote_, item, copies, context);
    if (!sound.empty() && FindEqual(copies, copies[sound[0]]) == sound)
      return Decide(address, depth, copies, sound);
    std::unique_lock lock(mutex_);
    // The outcome is plain by now, and fetching every item whole could take hours.
    const bool is_plain = is_mixed();
    lock.unlock();
    if (sound.empty() && is_plain) return Decide(address, depth, copies, sound);
  }
  const Bytes original = remote_->ReadUntilRepeated(item.source, ListChecksums(copies), context);
  const std::vector<size_t> sound = FindEqual(copies, original);
  Decide(address, Depth::kWhole, copies, sound);
  if (sound.empty() && SeemsForeign(copies[0], original)) {
    const std::scoped_lock lock(mutex_);
    has_foreign_ = true;
  }
}

void ImportCheck::CompareCopies(store::ItemAddress address) {
  const store::Item item = layout_.At(address);
  const ModelConfig& config = files_.config();
  const auto hash =
      item.kind != store::Item::Kind::kExpert
          ? upstream_hashes_.end()
          : upstream_hashes_.find({config.dense_layers + item.first / config.router.experts,
                                   item.first % config.router.experts});
  const bool has_hash = hash != upstream_hashes_.end();
  std::vector<Bytes> copies;
  if (files_.Covers(item) && (has_hash || checkpoint_ || files_.ListCopies(item).size() > 1)) {
    for (const size_t copy : files_.ListCopies(item)) copies.push_back(ReadCopy(address, copy));
  } else {
    const std::scoped_lock lock(mutex_);
    verdicts_[address].depth = Depth::kWhole;
    return;
  }
  std::vector<size_t> sound;
  for (size_t copy = 0; copy < copies.size(); ++copy) {
    if (!copies[copy].empty() &&
        (!has_hash || files_.expert_layout().HashAsRaw(copies[copy]) == hash->second))
      sound.push_back(copy);
  }
  const auto agrees = [&] {
    return FindEqual(copies, checkpoint_ ? checkpoint_->Read(item) : copies[sound[0]]) == sound;
  };
  if (!sound.empty() && !agrees()) sound.clear();
  Decide(address, Depth::kWhole, copies, sound);
}

void ImportCheck::RequireSameInstall(const WorkerOptions& options) {
  WorkerPool workers(options);
  workers.ForEach(model().groups.size(), [&](size_t group) {
    const store::GroupIndex& index = store_.groups[group].index;
    for (size_t skipped = 0; skipped < index.size(); skipped += kSampleStride) {
      const store::Item item = index.At(index.size() - 1 - skipped);
      if (!item.is_present()) continue;
      if (checkpoint_ && item.kind != store::Item::Kind::kOther) checkpoint_->Repack(item);
      if (!files_.Covers(item) || HasCopyOfStored(item)) continue;
      Fail(ErrorKind::kCorrupt,
           "{} differs from what the store has imported, so going on could mix two models; give "
           "--from the folders that the import began with, or --model a new folder",
           files_.NameOf(item, 0));
    }
  });
}

bool ImportCheck::HasCopyOfStored(const store::Item& item) const {
  return std::ranges::any_of(files_.ListCopies(item), [&](size_t copy) {
    return io::Checksum(TryToRead(files_, item, copy)) == item.checksum;
  });
}

// With the hub, the store's bytes are the right ones, so a few damaged files do not matter, and a
// sample will do. Without it, any file may be one that has been mended since it was imported.
void ImportCheck::RequireSameAsStored(const WorkerOptions& options) const {
  std::vector<store::ItemAddress> held;
  for (size_t group = 0; group < model().groups.size(); ++group) {
    for (size_t number = 0; number < store_.groups[group].index.size(); ++number) {
      const store::Item item = layout_.At({group, number});
      if (item.is_present() && files_.Covers(item)) held.push_back({group, number});
    }
  }
  const size_t count = remote_ ? std::min(held.size(), kStoredItemsSampled) : held.size();
  const auto sample = [&](size_t number) { return layout_.At(held[number * held.size() / count]); };
  uint64_t bytes = 0;
  for (size_t number = 0; number < count; ++number) bytes += sample(number).original_bytes();
  ByteProgress progress("Comparing files with the store", bytes);
  std::atomic<size_t> differing = 0;
  WorkerPool workers(options);
  workers.ForEach(count, [&](size_t number) {
    const store::Item item = sample(number);
    progress.Add(item.original_bytes());
    if (HasCopyOfStored(item) || (remote_ && ++differing <= kMostDamagedItems)) return;
    Fail(ErrorKind::kCorrupt,
         "nothing is imported: {} differs from what the store holds, which an import never "
         "replaces. {}, give --model a new folder. To {}, {}{}",
         files_.NameOf(item, 0),
         remote_ ? "So do others; if they are another model's" : "To import these files",
         remote_ ? "go on without them" : "have the store checked and mended",
         SuggestCommand("setup", store_.folder), remote_ ? "" : " with the network");
  });
}

// `sound` lists equal ones among `copies`, which are in the order of LooseFiles::ListCopies.
void ImportCheck::Decide(store::ItemAddress address, Depth depth, const std::vector<Bytes>& copies,
                         const std::vector<size_t>& sound) {
  const store::Item item = layout_.At(address);
  const std::vector<size_t> numbers =
      item.is_present() ? std::vector<size_t>{0} : files_.ListCopies(item);
  const std::optional<uint64_t> checksum =
      sound.empty() ? std::nullopt : std::optional(io::Checksum(copies[sound[0]]));
  const std::scoped_lock lock(mutex_);
  if (sound.empty()) {
    rejected_.insert(address);
    bad_copies_.insert(NameOf(address) + " is wrong, so it is left to the hub");
    return;
  }
  verdicts_[address] = {numbers[sound[0]], checksum, depth};
  for (size_t copy = 0; copy < copies.size(); ++copy) {
    if (std::ranges::count(sound, copy) > 0) continue;
    bad_copies_.insert(fmt::format("{} is damaged, so {} is taken",
                                   files_.NameOf(item, numbers[copy]),
                                   files_.NameOf(item, numbers[sound[0]])));
  }
}

std::string ImportCheck::NameOf(store::ItemAddress address) const {
  const store::Item item = layout_.At(address);
  if (item.is_present()) return "the store's " + files_.NameOf(item, SIZE_MAX);
  std::vector<std::string> names;
  for (const size_t copy : files_.ListCopies(item)) names.push_back(files_.NameOf(item, copy));
  return fmt::format("{}", fmt::join(names, " and "));
}

bool ImportCheck::is_mixed() const { return has_foreign_ || rejected_.size() > kMostDamagedItems; }

// Returns false if the hub stops answering.
bool ImportCheck::SpotCheckTheRest(WorkerPool& workers) try {
  Notice("some files are wrong, so the import is refused once the rest are compared to list them");
  Comparisons rest;
  for (const store::ItemAddress address : offered_) {
    const store::Item item = layout_.At(address);
    if (item.kind != store::Item::Kind::kOther && IsSuspect(address, item) &&
        !FindVerdict(address).checksum) {
      rest[address] = Depth::kSpot;
    }
  }
  Compare(rest, kMaxDownloadOutageS, workers);
  return true;
} catch (const Error& error) {
  if (error.kind() != ErrorKind::kNetwork) throw;
  return false;
}

// A new name takes no room, and hides a file from the next import.
std::string ImportCheck::SuggestMovingAside() const {
  std::set<std::string> paths;
  for (const store::ItemAddress address : rejected_) {
    const store::Item item = layout_.At(address);
    for (const LooseFiles::File& file : files_.CopiesOf(item)) paths.insert(file.path);
    for (const auto& overlap : files_.OverlapsOf(item)) paths.insert(overlap.file->path);
  }
  const fs::path list = UserCacheFolder().value_or(store_.folder.parent_path()) /
                        fmt::format("wrong-files-{}.txt", store_.manifest.id);
  try {
    io::MakeFolder(list.parent_path());
    io::WriteWholeFile(list, fmt::format("{}\n", fmt::join(paths, "\n")));
  } catch (const Error& error) {
    return fmt::format("Move them away, and they are downloaded. They are not listed: {}",
                       error.what());
  }
  return fmt::format(
      "{} lists the {} found. To have them downloaded, rename them as follows, and run setup "
      "again:\n  while read -r f; do mv \"$f\" \"$f.wrong\"; done < {}",
      list.string(), Counted(paths.size(), "wrong file"), QuoteForShell(list.string()));
}

void ImportCheck::RefuseIfMixed(bool is_sample, WorkerPool& workers) {
  if (rejected_.empty() || replacing_ == Replacing::kAnything ||
      (replacing_ == Replacing::kDamage && !is_mixed())) {
    return;
  }
  const bool is_stored = std::ranges::any_of(
      rejected_, [&](store::ItemAddress address) { return layout_.At(address).is_present(); });
  const bool has_all = remote_ && !is_stored && SpotCheckTheRest(workers);
  std::string names;
  std::set<size_t> layers;
  size_t named = 0;
  for (const store::ItemAddress address : rejected_) {
    const store::Item item = layout_.At(address);
    if (item.kind == store::Item::Kind::kExpert)
      layers.insert(files_.config().dense_layers + item.first / files_.config().router.experts);
    if (named++ < kMostNamedItems) names += "\n  " + NameOf(address);
  }
  if (named > kMostNamedItems)
    names += fmt::format("\n  and at least {} more", named - kMostNamedItems);
  if (is_mixed() && !has_all && !layers.empty() && (is_sample || named > kMostNamedItems)) {
    names += fmt::format("\n{}. Such experts are in {} {}.",
                         is_sample ? "These are of a sample, so there may be many more"
                                   : "Others may not have been compared yet",
                         layers.size() > 1 ? "layers" : "layer", FormatRuns(layers));
  }
  if (!remote_) {
    Fail(ErrorKind::kCorrupt,
         "the files to import {}. These differ from another copy{}:{}\nWithout the hub there is no "
         "telling which is right. Run this with the network, or move the wrong files away",
         is_mixed() ? "are a mixture of two models" : "are damaged, or a mixture of two models",
         upstream_hashes_.empty() ? "" : ", or from their hashes in scale4-manifest.json", names);
  }
  const std::string repository = model().hub.value_or(store::HubOrigin()).repository;
  const std::string repair = store::SuggestMendingImport(store_.folder);
  if (!is_mixed()) {
    Fail(ErrorKind::kCorrupt, "the import has damaged files, which differ from those of {}:{}\n{}",
         repository, names, "To mend it, " + repair);
  }
  Fail(
      ErrorKind::kCorrupt,
      "the import is {}a mixture of two models, or another model than {}, from whose digests and "
      "bytes these differ:{}\nK3's and K3.1's experts have the same names and sizes, and replacing "
      "one by the other, or stopping halfway, leaves such a mixture.\n{}",
      has_foreign_ ? "" : "badly damaged, or ", repository, names,
      is_stored ? fmt::format("To make it {}, {}", repository, repair)
                : "To import only experts, give --from their folders without upstream's root.\n" +
                      SuggestMovingAside());
}

// A file that cannot be read gives nothing.
Bytes ImportCheck::ReadCopy(store::ItemAddress address, size_t copy) {
  const store::Item item = layout_.At(address);
  if (item.is_present()) return ReadOriginal(store_, address.group, item);
  return checkpoint_ && !files_.Covers(item) ? checkpoint_->Read(item)
                                             : TryToRead(files_, item, copy);
}

ImportCheck::Verdict ImportCheck::FindVerdict(store::ItemAddress address) const {
  const std::scoped_lock lock(mutex_);
  const auto found = verdicts_.find(address);
  return found == verdicts_.end() ? Verdict() : found->second;
}

bool ImportCheck::Hash(size_t file, const std::function<void(uint64_t bytes)>& on_bytes) {
  const std::vector<store::ItemAddress>& addresses = layout_.ItemsOf(file);
  std::vector<uint64_t> checksums(addresses.size());
  FileDigest digest(model().files[file]);
  std::optional<size_t> loaded;
  Bytes original;
  for (const FileSegment& segment : ListSegments(store_, file, addresses)) {
    if (loaded != segment.owner) {
      const store::ItemAddress address = addresses[segment.owner];
      original = Bytes();
      original = ReadCopy(address, FindVerdict(address).copy);
      if (original.empty()) return false;
      checksums[segment.owner] = io::Checksum(original);
      loaded = segment.owner;
    }
    digest.Add(std::span(original).subspan(segment.start, segment.extent.bytes));
    on_bytes(segment.extent.bytes);
  }
  if (!digest.Matches()) return false;
  const std::scoped_lock lock(mutex_);
  for (size_t i = 0; i < addresses.size(); ++i) verdicts_[addresses[i]].checksum = checksums[i];
  passed_.insert(file);
  return true;
}

std::optional<uint64_t> ImportCheck::FindProof(store::ItemAddress address) const {
  const auto has_passed = [&](const io::Extent& extent) { return passed_.contains(extent.file); };
  if (!std::ranges::all_of(layout_.At(address).source, has_passed)) return std::nullopt;
  return FindVerdict(address).checksum;
}

Bytes ImportCheck::Read(store::ItemAddress address) {
  const Verdict verdict = FindVerdict(address);
  Bytes original = ReadCopy(address, verdict.copy);
  if (original.empty() || (verdict.checksum && io::Checksum(original) != *verdict.checksum)) {
    Fail(ErrorKind::kIo,
         "{} cannot be read, or changed while it was imported; see that nothing writes to it",
         files_.NameOf(layout_.At(address), verdict.copy));
  }
  return original;
}

}  // namespace deltafin::install
