#include "install/setup/download.h"

#include <algorithm>
#include <chrono>
#include <condition_variable>
#include <mutex>
#include <semaphore>

#include "base/console.h"
#include "base/fail.h"
#include "hub/item_fetcher.h"
#include "install/setup/file_check.h"
#include "store/store_provenance.h"

namespace deltafin::install {
namespace {

constexpr size_t kMostFailedChecks = 6;
constexpr std::chrono::milliseconds kPollTime(100);

std::set<size_t> FilesOf(const store::Item& item) {
  std::set<size_t> files;
  for (const io::Extent& extent : item.source) files.insert(extent.file);
  return files;
}

WorkerOptions WithChecker(WorkerOptions options) {
  options.workers = options.workers.value_or(kDefaultConnections) + 1;
  return options;
}

// Downloads in rounds, because a file with a wrong digest has its items fetched again.
class Downloader {
 public:
  Downloader(store::LiveStore& store, size_t model, const std::shared_ptr<hub::HubClient>& client,
             const DownloadOptions& options)
      : store_(store),
        model_(model),
        stored_(store.opened().manifest.models[model]),
        remote_(client, stored_),
        workers_(WithChecker(options.workers)),
        transfers_(options.workers.workers.value_or(kDefaultConnections)),
        experts_(options.experts),
        is_left_out_(options.is_left_out),
        files_(stored_.files.size()) {
    if (experts_) remote_.copies().HashBeforeUse();
  }

  void Run() {
    for (std::vector<Task> tasks; !(tasks = PlanRound()).empty();) {
      uint64_t fetched_bytes = 0;
      uint64_t checked_bytes = 0;
      for (const Task& task : tasks) {
        (task.items.empty() ? checked_bytes : fetched_bytes) += task.bytes;
      }
      const bool only_checks = fetched_bytes == 0;
      ByteProgress progress(fmt::format("{} {}", only_checks ? "Verifying" : "Downloading",
                                        stored_.hub.value_or(store::HubOrigin()).repository),
                            only_checks ? checked_bytes : fetched_bytes);
      // Another process may evict what was asked for, and that need not come again.
      if (experts_) experts_->clear();
      workers_.ForEach(tasks.size(), [&](size_t number) {
        const Task& task = tasks[number];
        if (!task.items.empty()) return Fetch(task, progress);
        Check(task.file, [&](size_t bytes) {
          workers_.stop().ThrowIfRequested();
          progress.Add(only_checks ? bytes : 0);
        });
      });
    }
  }

 private:
  // Fetches some items of a group, or if `items` is empty, checks a file.
  struct Task {
    size_t file = 0;
    uint64_t bytes = 0;
    size_t group = 0;
    std::vector<size_t> items;
  };
  struct Wanted {
    uint64_t offset = 0;
    size_t bytes = 0;
    store::ItemAddress address;
  };
  struct FileState {
    // The next four fields are reset in each round.
    std::vector<store::ItemAddress> items;
    std::vector<Wanted> wanted;  // An item that spans several files is listed under the first.
    bool stays_incomplete = false;
    bool needs_check = false;

    bool has_passed = false;
    bool lends_nothing = false;  // Bytes borrowed from the main model gave a wrong digest.
    size_t failed_checks = 0;
  };

  bool IsWanted(size_t group, const store::Item& item) const {
    const store::Store& store = store_.opened();
    if (item.is_present() || !store.IsInShare(store.groups[group], item)) return false;
    if (item.is_borrowed()) return files_[item.source[0].file].lends_nothing;
    return item.kind != store::Item::Kind::kExpert || !experts_ || experts_->contains(item.first);
  }

  void Survey(store::ItemAddress address, const store::Item& item) {
    const bool is_wanted =
        IsWanted(address.group, item) && !(is_left_out_ && is_left_out_(address, item));
    const std::set<size_t> files = FilesOf(item);
    for (const size_t number : files) {
      FileState& file = files_.at(number);
      file.items.push_back(address);
      file.has_passed &= !is_wanted;
      file.stays_incomplete |= !item.is_present() && !is_wanted && !item.is_borrowed();
      file.needs_check |= is_wanted || item.state == store::Item::State::kUnverified;
    }
    if (!is_wanted) return;
    awaited_.insert(address);
    files_[*files.begin()].wanted.push_back(
        {item.source[0].offset, item.original_bytes(), address});
  }

  // A file's check starts before its fetches and follows them closely, so that it finds their bytes
  // in the page cache. Only the latest check can wait for tasks that have not begun, and another
  // worker begins those.
  std::vector<Task> PlanRound() {
    for (FileState& file : files_) {
      file = {.has_passed = file.has_passed,
              .lends_nothing = file.lends_nothing,
              .failed_checks = file.failed_checks};
    }
    for (size_t group = 0; group < store_.opened().groups.size(); ++group) {
      if (store_.opened().groups[group].model != model_) continue;
      const std::shared_ptr<const store::GroupIndex> index = store_.Refresh(group);
      for (size_t item = 0; item < index->size(); ++item) Survey({group, item}, index->At(item));
    }
    std::vector<Task> tasks;
    const bool checks_lead = workers_.workers() > 1;
    for (size_t number = 0; number < files_.size(); ++number) {
      FileState& file = files_[number];
      const bool is_checked = file.needs_check && !file.stays_incomplete && !file.has_passed;
      const Task check = {number, stored_.files[number].bytes};
      if (is_checked && checks_lead) tasks.push_back(check);
      std::ranges::sort(file.wanted, {}, &Wanted::offset);
      for (const auto& [offset, bytes, address] : file.wanted) {
        if (tasks.empty() || tasks.back().items.empty() || tasks.back().file != number ||
            tasks.back().group != address.group || tasks.back().bytes + bytes > hub::kBatchBytes) {
          tasks.push_back({.file = number, .group = address.group});
        }
        tasks.back().bytes += bytes;
        tasks.back().items.push_back(address.item);
      }
      if (is_checked && !checks_lead) tasks.push_back(check);
    }
    return tasks;
  }

  void Fetch(const Task& task, ByteProgress& progress) {
    while (!transfers_.try_acquire_for(kPollTime)) workers_.stop().ThrowIfRequested();
    const std::shared_ptr<const store::GroupIndex> index = store_.Refresh(task.group);
    std::vector<store::NumberedItem> absent;
    for (const size_t number : task.items) {
      store::Item item = index->At(number);
      if (item.is_present()) {
        progress.Add(item.original_bytes());  // Another process was first.
      } else {
        absent.push_back({number, std::move(item)});
      }
    }
    if (!absent.empty()) {
      hub::FetchItems(
          remote_, store_, task.group, absent,
          {&workers_.stop(), kMaxDownloadOutageS, [&](size_t bytes) { progress.Add(bytes); }});
    }
    transfers_.release();  // A failure ends the download.
    const std::scoped_lock lock(mutex_);
    for (const size_t number : task.items) awaited_.erase({task.group, number});
    arrived_.notify_all();
  }

  void Check(size_t number, const std::function<void(size_t)>& on_bytes) {
    FileState& file = files_[number];
    const auto await = [&](store::ItemAddress address) {
      std::unique_lock lock(mutex_);
      while (!arrived_.wait_for(lock, kPollTime, [&] { return !awaited_.contains(address); })) {
        workers_.stop().ThrowIfRequested();
      }
    };
    const FileCheck check = CheckFile(store_, model_, number, file.items, await, on_bytes);
    const store::IndexLock index_lock(store_.opened().folder);
    const std::scoped_lock lock(mutex_);
    if (check.result == FileCheck::Result::kMatch) return Accept(number, check, index_lock);
    if (check.has_borrowed) {
      file.lends_nothing = true;
      return;
    }
    Reject(number, check, index_lock);
  }

  void Accept(size_t number, const FileCheck& check, const store::IndexLock& lock) {
    files_[number].has_passed = true;
    files_[number].lends_nothing = false;
    const auto has_passed = [&](size_t file) { return files_[file].has_passed; };
    for (const auto& [group, items] : check.items) {
      const std::shared_ptr<const store::GroupIndex> index = store_.Refresh(group);
      std::vector<store::NumberedItem> verified;
      std::vector<size_t> duplicates;
      for (const store::NumberedItem& hashed : items) {
        store::Item item = index->At(hashed.number);
        if (item.state != store::Item::State::kUnverified ||
            item.checksum != hashed.item.checksum ||
            !std::ranges::all_of(FilesOf(item), has_passed)) {
          continue;
        }
        const auto lender = item.is_borrowed() ? FindLender(store_, item) : std::nullopt;
        if (lender && store_.At(*lender).checksum == item.checksum)
          duplicates.push_back(hashed.number);
        item.state = store::Item::State::kVerified;
        verified.push_back({hashed.number, std::move(item)});
      }
      store_.Replace(group, verified, lock);
      store_.Drop(group, duplicates, lock);
    }
  }

  // A digest does not say which item is wrong, so every suspect is dropped before a run can use it.
  void Reject(size_t number, const FileCheck& check, const store::IndexLock& lock) {
    const bool is_wrong = check.result == FileCheck::Result::kMismatch;
    // Recorded before the drop in case of a crash, and after it for a process that opens between.
    const bool changes_logits = is_wrong && stored_.name == store::kMainModel;
    if (changes_logits) store::RecordCorrection(store_.opened().folder);
    for (const auto& [group, items] : check.items) {
      std::vector<size_t> suspects;
      for (const auto& [item_number, item] : items) {
        if (item.state == store::Item::State::kVerified && is_wrong) continue;
        suspects.push_back(item_number);
        if (experts_ && item.kind == store::Item::Kind::kExpert) experts_->insert(item.first);
      }
      store_.Drop(group, suspects, lock);
    }
    if (changes_logits) store::RecordCorrection(store_.opened().folder);
    if (check.result == FileCheck::Result::kIncomplete) return;
    const std::string fault =
        is_wrong
            ? fmt::format("{} does not have the hash that the hub lists", remote_.NameOf(number))
            : fmt::format("the drives did not give back a part of {}", remote_.NameOf(number));
    if (++files_[number].failed_checks == kMostFailedChecks) {
      Fail(ErrorKind::kCorrupt,
           "{}, after {} tries; check {}. What may be wrong was discarded, so the store may not "
           "run until you {}",
           fault, kMostFailedChecks,
           is_wrong ? "any proxy, HF_ENDPOINT, and this machine's memory" : "them and their cables",
           SuggestCommand("setup", store_.opened().folder));
    }
    Notice(fault + ", so it is fetched again");
    if (is_wrong) remote_.copies().Distrust(number);
  }

  store::LiveStore& store_;
  size_t model_;
  const store::StoredModel& stored_;
  hub::RemoteModel remote_;
  WorkerPool workers_;
  std::counting_semaphore<> transfers_;
  std::mutex mutex_;  // Guards what follows, during a round. It is taken after the index lock.
  std::condition_variable arrived_;
  std::set<store::ItemAddress> awaited_;
  std::optional<std::set<size_t>> experts_;
  decltype(DownloadOptions::is_left_out) is_left_out_;
  std::vector<FileState> files_;
};

}  // namespace

void Download(store::LiveStore& store, size_t model, const std::shared_ptr<hub::HubClient>& client,
              const DownloadOptions& options) {
  Downloader(store, model, client, options).Run();
}

}  // namespace deltafin::install
