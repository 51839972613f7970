#include "engine/requests.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <random>

#include "base/console.h"
#include "base/fail.h"
#include "text/chat/chat_format.h"
#include "text/chat/thinking_fields.h"

namespace deltafin {
namespace {

std::optional<text::ReplyConstraint> Constrain(const text::Tokenizer* tokenizer,
                                               const text::ChatRequest& chat,
                                               Unenforceable unenforceable, size_t most_steps) {
  if (tokenizer == nullptr || !chat.is_chat()) return std::nullopt;
  try {
    return text::ReplyConstraint::For(*tokenizer, chat, most_steps);
  } catch (const Error& error) {
    if (unenforceable == Unenforceable::kThrows || error.kind() == ErrorKind::kUnsupported) throw;
    Notice(fmt::format("the reply's form is asked for, but not guaranteed: {}", error.what()));
    return std::nullopt;
  }
}

std::optional<text::ThinkingBudget> BudgetThinking(const text::Tokenizer* tokenizer,
                                                   const text::ChatRequest& chat) {
  const size_t tokens = chat.options.thinking_budget.value_or(SIZE_MAX);
  if (tokenizer == nullptr || !chat.is_chat() || tokens == SIZE_MAX) return std::nullopt;
  return text::ThinkingBudget(*tokenizer, tokens, chat.BeginsInThinking());
}

// Each placeholder becomes as many as its image has rows.
void PlaceImages(TokenId placeholder, GenerateRequest& request) {
  std::vector<PromptImage>& images = request.images;
  if (const size_t slots = std::ranges::count(request.prompt, placeholder);
      slots != images.size()) {
    Fail(ErrorKind::kInvalidInput,
         "the prompt has {} image slot(s), with the id {}, and {} image(s); give one for each",
         slots, placeholder, images.size());
  }
  std::vector<TokenId> rows;
  auto image = images.begin();
  auto save_point = request.save_at.begin();
  for (size_t index = 0; index < request.prompt.size(); ++index) {
    const TokenId token = request.prompt[index];
    if (token == placeholder) image->position = rows.size();
    rows.insert(rows.end(), token == placeholder ? image++->rows : 1, token);
    for (; save_point != request.save_at.end() && *save_point <= index + 1; ++save_point)
      *save_point = rows.size();
  }
  request.prompt = std::move(rows);
}

}  // namespace

void Override(text::RequestOptions& options, const text::RequestOptions& overrides) {
  const auto take = [&](auto... fields) {
    ((options.*fields = overrides.*fields ? overrides.*fields : options.*fields), ...);
  };
  take(&text::RequestOptions::max_tokens, &text::RequestOptions::thinking_budget,
       &text::RequestOptions::temperature, &text::RequestOptions::top_p,
       &text::RequestOptions::top_k, &text::RequestOptions::min_p, &text::RequestOptions::seed);
}

void FillIn(text::ChatRequest& chat, const RequestDefaults& defaults) {
  text::RequestOptions both = defaults.options;
  Override(both, chat.options);
  Override(chat.options, both);
  if (defaults.effort) text::ApplyDefaultEffort(*defaults.effort, chat);
}

// Agents know this wording, and answer it by shortening their history.
PromptTooLong::PromptTooLong(size_t tokens, size_t most)
    : Error(ErrorKind::kInvalidInput,
            fmt::format("prompt is too long: {} tokens > {} maximum", tokens, most)) {}

size_t CountRows(const text::EncodedPrompt& prompt, std::span<const PromptImage> images) {
  size_t rows = prompt.length;
  for (const PromptImage& image : images) rows += image.rows - 1;
  return rows;
}

GenerateRequest MakeGenerateRequest(const text::Tokenizer* tokenizer, const ImageIntake& intake,
                                    const text::ChatRequest& chat, Unenforceable unenforceable,
                                    const PreparationLimits& limits) {
  if (!chat.add_generation_prompt) {
    Fail(ErrorKind::kInvalidInput,
         "`add_generation_prompt` is false, so no reply would be begun; remove it, or add "
         "`continue_final_message` to go on from the assistant's last message");
  }
  const text::RequestOptions& options = chat.options;
  GenerateRequest request = {.max_new = options.max_tokens.value_or(SIZE_MAX),
                             .sampling = {.temperature = options.temperature.value_or(0),
                                          .top_k = static_cast<size_t>(options.top_k.value_or(0)),
                                          .top_p = options.top_p.value_or(1),
                                          .min_p = options.min_p.value_or(0),
                                          .seed = options.seed.value_or(std::random_device()())}};
  const std::vector<PromptImage> images = intake.Read(chat);
  text::EncodedPrompt prompt;
  if (tokenizer != nullptr) {
    prompt = text::EncodeWithBoundaries(*tokenizer, chat, SizesOf(images), limits.prompt_tokens);
  } else if (chat.raw) {
    prompt.ids = chat.raw->ids;
    while (prompt.images.size() < images.size()) prompt.images.push_back(prompt.images.size());
  }
  // First, since shortening the prompt would not mend a schema.
  std::optional<text::ReplyConstraint> constraint =
      Constrain(tokenizer, chat, unenforceable, limits.schema_steps);
  const size_t rows = CountRows(prompt, images);
  if (rows > limits.prompt_tokens) throw PromptTooLong(rows, limits.prompt_tokens);
  request.prompt = std::move(prompt.ids);
  request.save_at = std::move(prompt.boundaries);
  for (const size_t index : prompt.images) request.images.push_back(images[index]);
  if (!request.images.empty()) PlaceImages(intake.spec().tower.placeholder, request);
  request.logits_processor = {options, request.prompt, std::move(constraint),
                              BudgetThinking(tokenizer, chat)};
  if (unenforceable == Unenforceable::kIsOnlyAskedFor) {
    if (!chat.left_out.empty())
      Notice(
          fmt::format("not readable, and replaced by a note: {}", fmt::join(chat.left_out, ", ")));
    if (const std::vector<std::string> paths = ListUnenforced(chat, request); !paths.empty())
      Notice(fmt::format("left to the model, and not enforced: {}", fmt::join(paths, ", ")));
  }
  return request;
}

std::vector<std::string> ListUnenforced(const text::ChatRequest& chat,
                                        const GenerateRequest& request) {
  std::vector<std::string> paths = chat.unenforced;
  if (const std::optional<text::ReplyConstraint>& constraint =
          request.logits_processor.constraint())
    paths.insert(paths.end(), constraint->unenforced().begin(), constraint->unenforced().end());
  return paths;
}

std::vector<TokenId> PromptAsWritten(const GenerateRequest& request) {
  std::vector<TokenId> ids = request.prompt;
  size_t removed = 0;
  for (const PromptImage& image : request.images) {
    ids.erase(ids.begin() + (image.position - removed + 1), ids.begin() + (image.end() - removed));
    removed += image.rows - 1;
  }
  return ids;
}

void ResumeFrom(std::span<const TokenId> begun, GenerateRequest& request) {
  request.max_new -= begun.size();
  for (const TokenId token : begun) {
    request.prompt.push_back(token);
    request.logits_processor.Push(token);
  }
}

text::FinishReason FinishReasonOf(const GenerateResult& result, const text::ReplyParser* parser) {
  if (result.ending != Ending::kStop) return text::FinishReason::kLength;
  const bool calls = parser != nullptr && parser->finish_reason() == text::FinishReason::kToolCalls;
  return calls ? text::FinishReason::kToolCalls : text::FinishReason::kStop;
}

}  // namespace deltafin
