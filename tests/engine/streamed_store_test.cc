// One engine on a store that lacks experts. The hub's cache stands in for the network.

#include <fmt/ranges.h>
#include <openssl/sha.h>

#include <array>
#include <cstdlib>
#include <numeric>

#include "engine/recording.h"
#include "install/records.h"
#include "install/test_store.h"
#include "store/live_store.h"
#include "support/errors.h"

namespace deltafin {
namespace {

std::string Sha256(const std::string& bytes) {
  std::array<unsigned char, SHA256_DIGEST_LENGTH> digest{};
  SHA256(reinterpret_cast<const unsigned char*>(bytes.data()), bytes.size(), digest.data());
  return fmt::format("{:02x}", fmt::join(digest, ""));
}

TEST(StreamedStore, ARequestThatFailsOfflineHarmsNeitherTheEngineNorItsPass) {
  const TempFolder folder;
  setenv("HF_HUB_OFFLINE", "1", 1);
  setenv("HF_HUB_CACHE", folder.path().c_str(), 1);
  EngineOptions options = {.model = GoldenPath("tiny-k3"),
                           .device = Device::Cpu(),
                           .expert_cache_bytes = 0,
                           .parallel = 5,
                           .cache_dir = folder / "heat",
                           .no_prefix_cache = true};
  const auto logits_of = [](TestEngine& engine, GenerateRequest request) {
    std::vector<float> all;
    request.max_new = 1;
    request.on_token = [&](TokenId /*token*/, std::span<const float> logits) {
      all.assign(logits.begin(), logits.end());
      return true;
    };
    engine.Generate(request);
    return all;
  };
  TestEngine whole(options);
  GenerateRequest brief = {.prompt = {5}};
  GenerateRequest lengthy = {.prompt = std::vector<TokenId>(40)};
  std::iota(lengthy.prompt.begin(), lengthy.prompt.end(), 1);
  const std::vector<float> brief_logits = logits_of(whole, brief);

  const install::TestStore made(options.model, {2, 1});
  store::Store store = store::Store::Open(made.path());
  const std::string commit(40, 'a');
  store.manifest.models[0].hub = {"some/tiny", "main", commit};
  for (ModelFile& file : store.manifest.models[0].files) {
    file.digest = Sha256(Slurp(options.model / file.name));
  }
  store.manifest.models[0].source.clear();
  store.manifest.is_streamed = true;
  install::Save(install::ListManifestRecords(store));
  store::LiveStore live(store);
  for (size_t group = 0; group < store.groups.size(); ++group) {
    std::vector<size_t> experts;
    for (size_t item = 0; item < store.groups[group].index.size(); ++item) {
      if (live.At({group, item}).kind == store::Item::Kind::kExpert) experts.push_back(item);
    }
    live.Drop(group, experts, store::IndexLock(store.folder));
  }
  const std::filesystem::path snapshot = folder / "models--some--tiny/snapshots" / commit;
  io::MakeFolder(snapshot.parent_path());
  const auto connect = [&] { create_directory_symlink(absolute(GoldenPath("tiny-k3")), snapshot); };

  options.model = made.path();
  TestEngine engine(options);
  connect();
  EXPECT_EQ(logits_of(engine, brief), brief_logits);
  remove(snapshot);
  EXPECT_TRUE(FailsWith(ErrorKind::kNetwork, {"lacks", "HF_HUB_OFFLINE", "setup --full"},
                        [&] { logits_of(engine, lengthy); }));
  EXPECT_EQ(logits_of(engine, brief), brief_logits);

  // One is decoding when the pass fails, and the others are in their prompts.
  brief.max_new = 4;
  connect();
  const Recording alone = RunAndRecord(engine, brief);
  remove(snapshot);
  std::array<Recording, 4> sound;
  Recording failing;
  sound[0].Submit(engine, brief);
  engine.Step();
  sound[1].Submit(engine, brief);
  failing.Submit(engine, lengthy);
  for (Recording& later : std::span(sound).subspan(2)) later.Submit(engine, brief);
  Drain(engine);
  EXPECT_EQ(failing.result.ending, Ending::kFailed);
  for (const Recording& each : sound) EXPECT_TRUE(SameBytes(each.logits, alone.logits));

  connect();
  EXPECT_EQ(logits_of(engine, lengthy), logits_of(whole, lengthy));
}

}  // namespace
}  // namespace deltafin
