// Whole files, against what Pillow and Moonshot's processor make of them.

#include <gmock/gmock.h>

#include <cstring>
#include <nlohmann/json.hpp>
#include <sstream>

#include "format/checkpoint/safetensors.h"
#include "image/fixtures.h"
#include "image/preprocess.h"

namespace deltafin::image {
namespace {

using nlohmann::json;

std::vector<float> GoldenTensor(const std::string& name) {
  const std::filesystem::path path = GoldenPath("tiny-k3/expected.safetensors");
  for (const TensorEntry& entry : ReadSafetensorsHeader(path)) {
    if (entry.name != name) continue;
    std::vector<float> values(entry.bytes / sizeof(float));
    std::memcpy(values.data(), Slurp(path).data() + entry.offset, entry.bytes);
    return values;
  }
  throw std::runtime_error("no tensor " + name);
}

TEST(ImageFiles, GiveTheGoldenPatches) {
  const std::filesystem::path folder = GoldenPath("tiny-k3");
  const PreprocessConfig config = ParsePreprocessConfig(Slurp(folder / "preprocessor_config.json"));
  const json cases = json::parse(Slurp(folder / "expected.json")).at("cases");
  for (const auto& [name, index] : {std::pair{"image", 0}, {"two_images", 0}, {"two_images", 1}}) {
    const std::string tensor = std::string(name) + ".image" + std::to_string(index) + ".patches";
    SCOPED_TRACE(tensor);
    const json& image = cases.at(name).at("images").at(index);
    const std::string file = Slurp(folder / image.at("file").get<std::string>());
    const Patches patches = Preprocess(DecodeImage(file, "golden"), config);
    EXPECT_EQ(patches.grid, (PatchGrid{image.at("grid").at(0), image.at("grid").at(1)}));
    std::vector<float> values(patches.grid.patches() * config.patch_values());
    patches.Fill(0, patches.grid.patches(), values);
    EXPECT_THAT(values, testing::Pointwise(testing::FloatNear(1e-6), GoldenTensor(tensor)));
  }
}

TEST(ImageFiles, GivePillowsPixelsWholeAndShrunk) {
  std::istringstream lines(ImageFixture("expected.jsonl"));
  size_t files = 0;
  for (std::string line; std::getline(lines, line); ++files) {
    SCOPED_TRACE(line);
    const json expected = json::parse(line);
    const std::string file = ImageFixture(expected.at("file").get<std::string>());
    const ImageSize size = {expected.at("width"), expected.at("height")};
    EXPECT_EQ(MeasureImage(file, "fixture"), size);
    const Bitmap image = DecodeImage(file, "fixture");
    EXPECT_EQ(image.size, size);
    EXPECT_EQ(Crc32(Preprocess(image, {.patch_size = 4}).pixels),
              expected.at("whole").get<uint32_t>());
    EXPECT_EQ(Crc32(Preprocess(image, {.patch_size = 4, .patch_limit = 6}).pixels),
              expected.at("shrunk").get<uint32_t>());
  }
  EXPECT_EQ(files, 43);
}

}  // namespace
}  // namespace deltafin::image
