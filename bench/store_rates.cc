// Prints, as JSON, the GB/s at which this machine hashes, packs and writes a checkpoint's bytes,
// each alone and on all cores. bench/download.py compares a download with them.

#include <fmt/format.h>

#include <exception>
#include <mutex>

#include "base/console.h"
#include "base/crew.h"
#include "base/machine.h"
#include "format/digest.h"
#include "install/inventory.h"
#include "install/source.h"

namespace deltafin {
namespace {

namespace fs = std::filesystem;

// Reading the items is not timed.
double MeasureOnAllCores(const Inventory& inventory,
                         const std::function<void(Item&, Bytes)>& work) {
  Source source(inventory.model);
  Crew crew({.workers = UsableCores()});
  std::mutex mutex;
  double busy_s = 0;
  uint64_t bytes = 0;
  for (std::vector<Item> items : inventory.groups) {
    crew.ForEach(items.size(), [&](size_t number) {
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

double MeasureWriting(const Inventory& inventory, const fs::path& path) {
  uint64_t bytes = 0;
  for (const ModelFile& file : inventory.model.files) bytes += file.bytes;
  const Bytes block = Source(inventory.model).Read(inventory.groups.back()[0]);
  const Stopwatch clock;
  const File file = File::Create(path);
  uint64_t written = 0;
  for (; written < bytes; written += block.size()) file.Write(written, block);
  file.Sync();
  const double gb_s = written / clock.seconds() / 1e9;
  fs::remove(path);
  return gb_s;
}

void Report(const fs::path& checkpoint, const fs::path& folder) {
  const Inventory inventory = TakeInventory(checkpoint, kMainModel);
  const double hashing = MeasureOnAllCores(inventory, [](Item& /*item*/, const Bytes& original) {
    FileDigest({.digest = std::string(64, '0')}).Add(original);
  });
  const double packing = MeasureOnAllCores(
      inventory, [](Item& item, Bytes original) { PackItem(item, std::move(original)); });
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
