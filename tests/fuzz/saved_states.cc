// What a run leaves for later ones: prefixes, heat, chats and a batch's results.

#include <algorithm>
#include <array>

#include "api/batch/batch_output.h"
#include "engine/prefix_cache/prefix_file.h"
#include "fuzz/targets.h"
#include "io/files/raw_values.h"
#include "support/files.h"
#include "text/chat/conversation.h"
#include "text/text_file.h"
#include "weights/experts/heat_file.h"

namespace deltafin::fuzz {
namespace {

bool TryPrefix(std::string bytes) {
  constexpr size_t kTextSizeAt = 12, kTextAt = 32;
  if (bytes.size() >= kTextAt) Seal(bytes, 0, kTextAt + io::ValueAt<uint32_t>(bytes, kTextSizeAt));
  std::array<float, 6> values{};
  const std::array parts = {Rows::Dense(values.data(), 2, 3)};
  return Accepts([&] {
    const PrefixFileReader reader(WriteScratch("state", bytes));
    const std::vector<float> logits = reader.Read(
        parts, [](std::span<const float> from, Rows to) { std::ranges::copy(from, to.data); });
    DELTAFIN_ASSERT(logits.size() == reader.header().logit_count);
    DELTAFIN_ASSERT(PrefixFileBytes(reader.header(), parts) == bytes.size());
  });
}

bool TryHeat(std::string bytes) {
  constexpr RoutedShape kShape = {.layers = 2, .experts = 3, .top_k = 1};
  Seal(bytes, 0, bytes.size() - sizeof(uint64_t));
  const HeatFile file(ScratchFolder(), 7, kShape);
  WriteScratch(file.path(), bytes);
  if (!Accepts([&] { file.Read(); })) return false;
  std::vector<uint32_t> uses(kShape.expert_count());
  uses[0] = UINT32_MAX;
  file.Add(uses);
  const std::vector<uint32_t> sums = file.Read();
  DELTAFIN_ASSERT(sums[0] > 0 && sums[0] == std::ranges::max(sums));
  return true;
}

// What it keeps of a file, it keeps again.
bool TryBatchOutput(std::string_view bytes) {
  const std::array lines = {api::BatchLine{.custom_id = "a", .id = "1"}};
  const std::filesystem::path path = WriteScratch("results", bytes);
  if (!Accepts([&] { api::BatchOutput(path, lines, ModelFamily::kK3); })) {
    DELTAFIN_ASSERT(Slurp(path) == bytes);
    return false;
  }
  const std::string kept = Slurp(path);
  DELTAFIN_ASSERT(api::BatchOutput(path, lines, ModelFamily::kK3).is_resumable() &&
                  Slurp(path) == kept);
  return true;
}

void RequireToLoadAgain(const text::Conversation& conversation) {
  const std::string saved = conversation.Format();
  DELTAFIN_ASSERT(text::Conversation::Parse(text::DecodeText(saved, "it")).Format() == saved);
}

bool TryChat(std::string_view bytes) {
  text::Conversation conversation;
  if (!Accepts([&] { conversation = text::Conversation::Parse(text::DecodeText(bytes, "it")); }))
    return false;
  conversation.DropLastTurn();
  conversation.AddUserMessage("Hi", {});
  // Without a message its other fields are not looked at, and only a turn finds fault with them.
  if (!Accepts([&] { conversation.ToRequest(); })) return false;
  RequireToLoadAgain(conversation);
  conversation.SetEffort(text::ReasoningEffort::kLow);
  conversation.AddReply({"Hm.", "Hello"});
  RequireToLoadAgain(conversation);
  return true;
}

}  // namespace

bool TrySavedState(std::string_view input) {
  if (input.starts_with("DFINPREF")) return TryPrefix(std::string(input));
  if (input.starts_with("DFINHEAT")) return TryHeat(std::string(input));
  if (input.starts_with(R"({"id")")) return TryBatchOutput(input);
  return TryChat(input);
}

}  // namespace deltafin::fuzz
