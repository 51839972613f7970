#include "engine/requests.h"

#include <fmt/format.h>

#include <algorithm>
#include <random>

#include "base/fail.h"
#include "text/chat/chat_format.h"
#include "text/chat/thinking_fields.h"

namespace deltafin {
namespace {

// Takes each limit and sampling option that `overrides` has.
void Override(text::RequestOptions& options, const text::RequestOptions& overrides) {
  using Options = text::RequestOptions;
  const auto take = [&](auto... fields) {
    ((options.*fields = overrides.*fields ? overrides.*fields : options.*fields), ...);
  };
  take(&Options::max_tokens, &Options::thinking_budget, &Options::temperature, &Options::top_p,
       &Options::top_k, &Options::min_p, &Options::seed);
}

void CompleteChat(const Preparation& with, text::ChatRequest& chat) {
  text::RequestOptions merged = with.defaults.options;
  Override(merged, chat.options);
  Override(merged, with.overrides);
  Override(chat.options, merged);
  if (with.defaults.effort) text::ApplyDefaultEffort(*with.defaults.effort, chat);
  with.images.ReplaceUnreadable(chat, with.prefix_scope, with.make_room);
}

// The prompt's length once each image's placeholder has become that image's rows.
size_t CountRows(const text::EncodedPrompt& prompt, std::span<const PromptImage> images) {
  size_t rows = prompt.length;
  for (const PromptImage& image : images) rows += image.rows - 1;
  return rows;
}

std::optional<text::ReplyConstraint> Constrain(const Preparation& with,
                                               const text::ChatRequest& chat,
                                               const NoticeSink& notices) {
  if (with.tokenizer == nullptr || !chat.is_chat()) return std::nullopt;
  try {
    return text::ReplyConstraint::For(*with.tokenizer, chat, with.most_schema_steps);
  } catch (const Error& error) {
    if (!notices.on_unconstrained || error.kind() == ErrorKind::kUnsupported) throw;
    notices.on_unconstrained(error);
    return std::nullopt;
  }
}

std::optional<text::ThinkingBudget> BudgetThinking(const text::Tokenizer* tokenizer,
                                                   const text::ChatRequest& chat) {
  const size_t tokens = chat.options.thinking_budget.value_or(SIZE_MAX);
  if (tokenizer == nullptr || !chat.is_chat() || tokens == SIZE_MAX) return std::nullopt;
  return text::ThinkingBudget(*tokenizer, tokens, chat.BeginsInThinking());
}

// Repeats each image's placeholder once for each of the image's rows.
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

void GiveNotices(const text::ChatRequest& chat, const GenerateRequest& request,
                 const NoticeSink& notices) {
  if (notices.on_left_out && !chat.left_out.empty()) notices.on_left_out(chat.left_out);
  std::vector<std::string> paths = chat.unenforced;
  if (const auto& constraint = request.logits_processor.constraint())
    paths.insert(paths.end(), constraint->unenforced().begin(), constraint->unenforced().end());
  if (notices.on_unenforced && !paths.empty()) notices.on_unenforced(paths);
}

}  // namespace

// Agents know this wording, and answer it by shortening their history.
PromptTooLong::PromptTooLong(size_t tokens, size_t most)
    : Error(ErrorKind::kInvalidInput,
            fmt::format("prompt is too long: {} tokens > {} maximum", tokens, most)) {}

GenerateRequest PrepareRequest(const Preparation& with, text::ChatRequest& chat,
                               const NoticeSink& notices) {
  CompleteChat(with, chat);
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
                                          .seed = options.seed.value_or(std::random_device()())},
                             .prefix_scope = with.prefix_scope};
  const std::vector<PromptImage> images = with.images.Read(chat);
  text::EncodedPrompt prompt;
  if (with.tokenizer != nullptr) {
    prompt =
        text::EncodeWithBoundaries(*with.tokenizer, chat, SizesOf(images), with.most_prompt_tokens);
  } else if (chat.raw) {
    prompt.ids = chat.raw->ids;
    while (prompt.images.size() < images.size()) prompt.images.push_back(prompt.images.size());
  }
  // The schema is checked first, since shortening the prompt would not mend it.
  std::optional<text::ReplyConstraint> constraint = Constrain(with, chat, notices);
  const size_t rows = CountRows(prompt, images);
  if (rows > with.most_prompt_tokens) throw PromptTooLong(rows, with.most_prompt_tokens);
  request.prompt = std::move(prompt.ids);
  request.save_at = std::move(prompt.boundaries);
  for (const size_t index : prompt.images) request.images.push_back(images[index]);
  if (!request.images.empty()) PlaceImages(with.images.spec().tower.placeholder, request);
  request.logits_processor = {options, request.prompt, std::move(constraint),
                              BudgetThinking(with.tokenizer, chat)};
  GiveNotices(chat, request, notices);
  return request;
}

size_t CountPromptTokens(const Preparation& with, text::ChatRequest chat) {
  CompleteChat(with, chat);
  const std::vector<PromptImage> images = with.images.Read(chat);
  return CountRows(
      text::EncodeWithBoundaries(*with.tokenizer, chat, SizesOf(images), /*most_ids=*/0), images);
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

text::FinishReason FinishReasonOf(Ending ending, const text::ReplyParser* parser) {
  if (ending != Ending::kStop) return text::FinishReason::kLength;
  const bool calls = parser != nullptr && parser->finish_reason() == text::FinishReason::kToolCalls;
  return calls ? text::FinishReason::kToolCalls : text::FinishReason::kStop;
}

}  // namespace deltafin
