// Prints, as JSON, the GB/s at which this machine hashes, packs and writes a checkpoint's bytes,
// each alone and on all cores. bench/download.py compares a download with them.

#include <fmt/format.h>

#include <exception>
#include <mutex>

#include "base/console.h"
#include "base/system/machine.h"
#include "base/threads/worker_pool.h"
#include "format/checkpoint/digest.h"
#include "install/setup/inventory.h"
#include "install/source.h"

namespace deltafin {
namespace {

namespace fs = std::filesystem;

// Reading the items is not timed.
double MeasureOnAllCores(const install::Inventory& inventory,
                         const std::function<void(store::Item&, Bytes)>& work) {
  install::Source source(inventory.model, {});
  WorkerPool workers({.workers = UsableCores()});
  std::mutex mutex;
  double busy_s = 0;
  uint64_t bytes = 0;
  for (std::vector<store::Item> items : inventory.groups) {
    workers.ForEach(items.size(), [&](size_t number) {
      Bytes original = source.Read(items[number]);
      const Stopwatch clock;
      work(items[number], std::move(original));
      const std::scoped_lock lock(mutex);
      busy_s += clock.seconds();
      bytes += items[number].original_bytes();
    });
  }
  return bytes / busy_s * UsableCores() / 1e9;
}

double MeasureWriting(const install::Inventory& inventory, const fs::path& path) {
  uint64_t bytes = 0;
  for (const ModelFile& file : inventory.model.files) bytes += file.bytes;
  const Bytes block = install::Source(inventory.model, {}).Read(inventory.groups.back()[0]);
  const Stopwatch clock;
  const io::File file = io::File::Create(path);
  uint64_t written = 0;
  for (; written < bytes; written += block.size()) file.Write(written, block);
  file.Sync();
  const double gb_s = written / clock.seconds() / 1e9;
  fs::remove(path);
  return gb_s;
}

void Report(const fs::path& checkpoint, const fs::path& folder) {
  const install::Inventory inventory = install::TakeInventory(checkpoint, store::kMainModel);
  const double hashing =
      MeasureOnAllCores(inventory, [](store::Item& /*item*/, const Bytes& original) {
        FileDigest({.digest = std::string(64, '0')}).Add(original);
      });
  const double packing = MeasureOnAllCores(inventory, [](store::Item& item, Bytes original) {
    store::PackItem(item, std::move(original));
  });
  fmt::print(R"({{"hashing": {}, "packing": {}, "writing": {}}})", hashing, packing,
             MeasureWriting(inventory, folder / "store_rates.tmp"));
}

}  // namespace
}  // namespace deltafin

int main(int argc, char** argv) try {
  if (argc != 3) {
    deltafin::Notice("usage: store_rates CHECKPOINT FOLDER");
    return 2;
  }
  deltafin::Report(argv[1], argv[2]);
  return 0;
} catch (const std::exception& error) {
  deltafin::Notice(error.what());
  return 1;
}
