// Times a vision tower of K3's widths, with random weights, on image files.
//   vision_tower DEVICE FOLDER IMAGE...
// It writes the weights, 0.9 GB, to the new FOLDER, and removes that again.

#include "model/vision/vision_tower.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <cstdio>

#include "base/fail.h"
#include "base/random.h"
#include "base/stopwatch.h"
#include "base/system/machine.h"
#include "compute/devices.h"
#include "format/config/config.h"
#include "io/files/file.h"
#include "measure/model/rig.h"
#include "tensor/bf16.h"

namespace deltafin {
namespace {

namespace fs = std::filesystem;

constexpr VisionConfig kTower = {.patch_size = 14,
                                 .merge_size = 2,
                                 .table_rows = 64,
                                 .table_columns = 64,
                                 .layers = 27,
                                 .hidden = 1024,
                                 .heads = 12,
                                 .head_dim = 128,
                                 .mlp_hidden = 4096,
                                 .text_hidden = 7168,
                                 .projector_eps = 1e-5f};

void WriteRandomTower(const fs::path& folder) {
  std::vector<TensorEntry> entries;
  for (const DenseTensor& tensor : VisionTower::ListTensors(kTower))
    entries.push_back({tensor.name, "BF16", tensor.shape});
  const std::string header = LayOutSafetensors(entries);
  io::WriteWholeFile(folder / "config.json", "{}");
  const io::File file = io::File::Create(folder / "model.safetensors");
  file.Write(0, std::as_bytes(std::span(header)));
  RandomStream random(0, 0);
  for (const TensorEntry& entry : entries) {
    std::vector<uint16_t> values(CountValues(entry.shape), FloatToBf16(1));
    const double spread = std::sqrt(12.0 * entry.shape[0] / values.size());
    if (entry.shape.size() > 1)
      std::ranges::generate(values,
                            [&] { return FloatToBf16(spread * (random.NextUniform() - 0.5)); });
    file.Write(entry.offset, std::as_bytes(std::span(values)));
  }
}

void Time(const Device& device, const fs::path& folder, const fs::path& image) {
  const size_t widest_row = measure::RigConfig(measure::kRigLayers).WidestRow();
  const std::unique_ptr<Backend> backend =
      MakeBackend(device, {.threads = UsableCores(), .widest_row = widest_row});
  const size_t idle_bytes = backend->pool().used_bytes();
  const Stopwatch clock;
  const image::Patches patches =
      image::Preprocess(image::DecodeImage(io::ReadWholeFile(image, SIZE_MAX), image.string()), {});
  const double decoding_s = clock.seconds();
  VisionTower tower(kTower, std::make_shared<const ModelFiles>(ModelFiles::OpenFolder(folder)),
                    *backend, widest_row);
  std::vector<float> rows(patches.grid.patches() / 4 * kTower.text_hidden);
  tower.Encode(patches, rows, [](double /*share*/) {});
  if (!std::ranges::all_of(rows, [](float value) { return std::isfinite(value); }))
    Fail(ErrorKind::kDevice, "the rows are not finite");
  fmt::print("{} on {}: {} patches in {:.1f} s, of which {:.1f} to decode; {} MB at the peak\n",
             image.filename().string(), backend->Describe(), patches.grid.patches(),
             clock.seconds(), decoding_s, (backend->pool().peak_bytes() - idle_bytes) / 1'000'000);
}

int Main(std::span<char*> args) {
  if (args.size() < 4) Fail(ErrorKind::kUsage, "usage: vision_tower DEVICE FOLDER IMAGE...");
  const Device device = Device::Parse(args[1]);
  const fs::path folder = args[2];
  if (!fs::create_directory(folder))
    Fail(ErrorKind::kUsage, "{} exists; name a new folder", folder.string());
  const std::shared_ptr<void> remover(nullptr, [&](void* /*nothing*/) { fs::remove_all(folder); });
  WriteRandomTower(folder);
  for (const char* image : args.subspan(3)) Time(device, folder, image);
  return 0;
}

}  // namespace
}  // namespace deltafin

int main(int argc, char** argv) try {
  return deltafin::Main({argv, static_cast<size_t>(argc)});
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
