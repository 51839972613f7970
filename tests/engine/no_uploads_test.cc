#include "compute/emulated/emulated_device.h"
#include "engine/recording.h"
#include "engine/requests.h"
#include "image/data_url.h"
#include "install/test_store.h"
#include "text/requests.h"

namespace deltafin {
namespace {

namespace fs = std::filesystem;

struct Uploads {
  uint64_t by_device = 0;  // What reached Backend::Upload.
  uint64_t reported = 0;
};

// Answers the request twice, the second time from a prefix on disk.
Uploads UploadsOf(EmulatedMemory memory, const fs::path& path, const TestModelOptions& loading,
                  const draft::DraftOptions& drafter, const GenerateRequest& request) {
  const TempFolder cache;
  Uploads uploads;
  for (const bool is_restart : {false, true}) {
    std::unique_ptr<LoadedModel> model = LoadTestModel(EmulatedBackend(memory), path, loading);
    const Backend& device = model->backend();
    TestEngine engine(std::move(model),
                      {.model = path, .draft = drafter, .parallel = 1, .cache_dir = cache.path()});
    const GenerateResult result = engine.Generate(request);
    EXPECT_EQ(result.cached_tokens > 0, is_restart);
    EXPECT_EQ(result.drafted > 0, drafter.mode != draft::DraftMode::kOff);
    uploads.by_device += UploadedBytes(device);
    uploads.reported += engine.Stats().uploaded_bytes;
  }
  return uploads;
}

void ExpectNone(const Uploads& uploads) {
  EXPECT_EQ(uploads.by_device, 0);
  EXPECT_EQ(uploads.reported, 0);
}

TEST(UnifiedDevice, UploadsNothingOfAnySpineOrOfTheVisionTower) {
  const fs::path checkpoint = GoldenPath("tiny-k3");
  const install::TestStore store(checkpoint, {1});
  text::ChatRequest chat = {.raw = text::RawPrompt{.ids = {1, 277, 2}},
                            .options = {.max_tokens = 2}};
  chat.raw->image_urls.push_back(image::MakeDataUrl(Slurp(checkpoint / "image0.png")));
  const GenerateRequest seeing = PrepareRequest({nullptr, ImageIntake(checkpoint)}, chat);
  const GenerateRequest plain = {.prompt = {1, 2, 3}, .max_new = 2};
  const draft::DraftOptions off = {draft::DraftMode::kOff};

  for (const fs::path& path : {checkpoint, store.path()}) {
    SCOPED_TRACE(path);
    ExpectNone(UploadsOf(EmulatedMemory::kShared, path, {}, off, seeing));
    for (const SpineForm form : {SpineForm::kExact, SpineForm::kBf16, SpineForm::kInt8}) {
      const TestModelOptions half_streamed = {.weights = {.spine = form}, .spine_share = 0.5};
      ExpectNone(UploadsOf(EmulatedMemory::kShared, path, half_streamed, off, plain));
    }
  }
  const Uploads of_card = UploadsOf(EmulatedMemory::kOwn, checkpoint, {}, off, plain);
  EXPECT_GT(of_card.by_device, 0);
  EXPECT_EQ(of_card.reported, of_card.by_device);
}

TEST(UnifiedDevice, UploadsNothingOfADrafter) {
  const text::Tokenizer tokenizer = text::Tokenizer::Load(MiniPath(""));
  text::ChatRequest chat = text::MakeRawRequest("The capital of France");
  const GenerateRequest request = PrepareRequest({.tokenizer = &tokenizer,
                                                  .images = ImageIntake(MiniPath("")),
                                                  .overrides = {.max_tokens = 4}},
                                                 chat);
  for (const draft::DraftOptions& drafter : {draft::DraftOptions{draft::DraftMode::kDspark},
                                             {draft::DraftMode::kQwen, GoldenPath("tiny-qwen")}})
    ExpectNone(UploadsOf(EmulatedMemory::kShared, MiniPath(""), {}, drafter, request));
}

}  // namespace
}  // namespace deltafin
