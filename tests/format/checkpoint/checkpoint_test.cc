#include "format/checkpoint/checkpoint.h"

#include <cstring>
#include <nlohmann/json.hpp>

#include "support/errors.h"
#include "support/files.h"

namespace deltafin {
namespace {

namespace fs = std::filesystem;
using nlohmann::json;

constexpr const char* kShard = "model-00002-of-000012.safetensors";
constexpr const char* kMatrix = "language_model.model.layers.1.self_attn.q_proj.weight";
constexpr const char* kScales =
    "language_model.model.layers.1.block_sparse_moe.experts.7.w2.weight_scale";

// A copy of tiny-k3 to damage.
class Checkpoint : public testing::Test {
 protected:
  Checkpoint() { fs::copy(GoldenPath("tiny-k3"), folder.path()); }

  void EditHeader(const std::function<void(json&)>& edit) const {
    const std::string old = Slurp(GoldenPath("tiny-k3") / kShard);
    uint64_t length = 0;
    std::memcpy(&length, old.data(), sizeof length);
    json header = json::parse(old.substr(8, length));
    const std::string data = old.substr(8 + length);
    edit(header);
    const std::string text = header.dump();
    length = text.size();
    Spit(folder / kShard, std::string(reinterpret_cast<const char*>(&length), 8) + text + data);
  }

  testing::AssertionResult Refused(ErrorKind kind,
                                   std::initializer_list<std::string_view> phrases) const {
    return FailsWith(kind, phrases, [&] { OpenCheckpoint(folder.path()); });
  }

  TempFolder folder;
};

TEST_F(Checkpoint, OpensAsASnapshotOfLinks) {
  fs::create_directories(folder / "snapshots/main");
  for (const auto& file : fs::directory_iterator(GoldenPath("tiny-k3"))) {
    fs::create_symlink("../.." / file.path().filename(),
                       folder / "snapshots/main" / file.path().filename());
  }
  const Catalog catalog = OpenCheckpoint(folder / "snapshots/main");
  EXPECT_EQ(catalog.expert_count(), 8 * 64);
  EXPECT_EQ(catalog.table.drives, std::vector{fs::canonical(folder.path())});
}

TEST_F(Checkpoint, OpensWithJsonFilesThatAnEditorSaved) {
  for (const char* name : {"config.json", "model.safetensors.index.json"}) {
    Spit(folder / name, "\xEF\xBB\xBF" + Slurp(folder / name) + "\r\n");
  }
  EXPECT_EQ(OpenCheckpoint(folder.path()).config.hidden, 128);
}

TEST_F(Checkpoint, AnUnfinishedDownloadNamesEveryShard) {
  fs::remove(folder / kShard);
  EXPECT_TRUE(Refused(ErrorKind::kNotFound, {kShard, "missing", "hf download", "setup --move"}));
  fs::resize_file(folder / "model-00003-of-000012.safetensors", 1'000'000);
  fs::resize_file(folder / "model-00004-of-000012.safetensors", 0);
  fs::resize_file(folder / "model-00005-of-000012.safetensors", 500);
  Spit(folder / "model-00006-of-000012.safetensors",
       "version https://git-lfs.github.com/spec/v1\n");
  EXPECT_TRUE(
      Refused(ErrorKind::kNotFound, {"5 of the 12", "00003-of-000012.safetensors is short",
                                     "00004-of-000012.safetensors is short",
                                     "00005-of-000012.safetensors is short", "Git LFS pointer"}));
}

TEST_F(Checkpoint, ADamagedHeader) {
  Spit(folder / kShard, std::string(4096, '\x7F'));
  EXPECT_TRUE(Refused(ErrorKind::kCorrupt, {kShard, "claims a header", "100 MB"}));
  Spit(folder / kShard, std::string(4096, '\0'));
  EXPECT_TRUE(Refused(ErrorKind::kCorrupt, {kShard, "no valid safetensors header"}));
  EditHeader([](json& header) { header[kMatrix]["shape"] = "wide"; });
  EXPECT_TRUE(Refused(ErrorKind::kCorrupt, {kShard, "no valid safetensors header"}));
}

TEST_F(Checkpoint, BadOffsets) {
  const auto move_to = [&](uint64_t begin, uint64_t bytes) {
    EditHeader([=](json& header) { header[kMatrix]["data_offsets"] = {begin, begin + bytes}; });
  };
  constexpr uint64_t kBytes = 256 * 128 * 2;
  move_to(1'000'000'000, kBytes);
  EXPECT_TRUE(Refused(ErrorKind::kCorrupt, {kShard, kMatrix, "reach past"}));
  move_to(8, kBytes);
  EXPECT_TRUE(Refused(ErrorKind::kCorrupt, {kMatrix, "overlap"}));
  move_to(0, kBytes - 2);
  EXPECT_TRUE(Refused(ErrorKind::kCorrupt, {kMatrix, "does not fit"}));
  move_to(UINT64_MAX - kBytes, kBytes);
  EXPECT_TRUE(Refused(ErrorKind::kCorrupt, {kMatrix, "does not fit"}));
}

TEST_F(Checkpoint, AWrongShapeOrDtype) {
  EditHeader([](json& header) { header[kMatrix]["shape"] = {128, 256}; });
  EXPECT_TRUE(Refused(ErrorKind::kCorrupt, {kMatrix, "[128, 256]", "[256, 128]"}));
  EditHeader([](json& header) { header[kScales]["shape"] = {2, 96}; });
  EXPECT_TRUE(Refused(ErrorKind::kCorrupt, {kScales, "[2, 96]", "[96, 2]"}));
  EditHeader([](json& header) { header[kMatrix]["dtype"] = "F16"; });
  EXPECT_TRUE(Refused(ErrorKind::kUnsupported, {kMatrix, "F16, not BF16"}));
  EditHeader([](json& header) { header[kScales]["dtype"] = "I8"; });
  EXPECT_TRUE(Refused(ErrorKind::kUnsupported, {kScales, "I8, not U8"}));
}

TEST_F(Checkpoint, AMissingTensor) {
  for (const char* name : {kMatrix, kScales}) {
    EditHeader([&](json& header) { header.erase(name); });
    EXPECT_TRUE(Refused(ErrorKind::kCorrupt, {kShard, "lacks", name}));
  }
}

TEST_F(Checkpoint, ATensorThatWeDoNotUnderstand) {
  for (const char* name :
       {"language_model.model.layers.3.self_attn.indexer.wk.weight",
        "language_model.model.layers.1.block_sparse_moe.experts.64.w1.weight_scale"}) {
    EditHeader([&](json& header) {
      header[name] = {{"dtype", "U8"}, {"shape", {0}}, {"data_offsets", {0, 0}}};
    });
    EXPECT_TRUE(Refused(ErrorKind::kUnsupported, {kShard, name}));
  }
}

TEST_F(Checkpoint, ABadIndexOrFolder) {
  const fs::path index = folder / "model.safetensors.index.json";
  Spit(index, R"({"weight_map": {"a": "../elsewhere"}})");
  EXPECT_TRUE(Refused(ErrorKind::kCorrupt, {"outside its folder"}));
  Spit(index, R"({"weight_map": {"a": )");
  EXPECT_TRUE(Refused(ErrorKind::kCorrupt, {"not a valid shard index"}));
  fs::remove(index);
  EXPECT_TRUE(Refused(ErrorKind::kNotFound, {"finish downloading"}));
  fs::remove(folder / "config.json");
  EXPECT_TRUE(Refused(ErrorKind::kNotFound, {"no config.json"}));
}

}  // namespace
}  // namespace deltafin
