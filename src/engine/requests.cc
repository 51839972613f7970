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
                                               const text::ChatRequest& request,
                                               Unenforceable unenforceable, size_t most_steps) {
  if (tokenizer == nullptr || !request.is_chat()) return std::nullopt;
  try {
    return text::ReplyConstraint::For(*tokenizer, request, most_steps);
  } catch (const Error& error) {
    if (unenforceable == Unenforceable::kThrows || error.kind() == ErrorKind::kUnsupported) throw;
    Notice(fmt::format("the reply's form is asked for, but not guaranteed: {}", error.what()));
    return std::nullopt;
  }
}

std::optional<text::ThinkingBudget> BudgetThinking(const text::Tokenizer* tokenizer,
                                                   const text::ChatRequest& request) {
  const size_t tokens = request.options.thinking_budget.value_or(SIZE_MAX);
  if (tokenizer == nullptr || !request.is_chat() || tokens == SIZE_MAX) return std::nullopt;
  return text::ThinkingBudget(*tokenizer, tokens, request.BeginsInThinking());
}

// Each placeholder becomes as many as its image has rows.
void PlaceImages(TokenId placeholder, GenerateRequest& generation) {
  std::vector<PromptImage>& images = generation.images;
  if (const size_t slots = std::ranges::count(generation.prompt, placeholder);
      slots != images.size()) {
    Fail(ErrorKind::kInvalidInput,
         "the prompt has {} image slot(s), with the id {}, and {} image(s); give one for each",
         slots, placeholder, images.size());
  }
  std::vector<TokenId> rows;
  auto image = images.begin();
  auto save_point = generation.save_at.begin();
  for (size_t index = 0; index < generation.prompt.size(); ++index) {
    const TokenId token = generation.prompt[index];
    if (token == placeholder) image->position = rows.size();
    rows.insert(rows.end(), token == placeholder ? image++->rows : 1, token);
    for (; save_point != generation.save_at.end() && *save_point <= index + 1; ++save_point)
      *save_point = rows.size();
  }
  generation.prompt = std::move(rows);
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

void FillIn(text::ChatRequest& request, const RequestDefaults& defaults) {
  text::RequestOptions both = defaults.options;
  Override(both, request.options);
  Override(request.options, both);
  if (defaults.effort) text::ApplyDefaultEffort(*defaults.effort, request);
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
                                    const text::ChatRequest& request, Unenforceable unenforceable,
                                    const PreparationLimits& limits) {
  if (!request.add_generation_prompt) {
    Fail(ErrorKind::kInvalidInput,
         "`add_generation_prompt` is false, so no reply would be begun; remove it, or add "
         "`continue_final_message` to go on from the assistant's last message");
  }
  const text::RequestOptions& options = request.options;
  GenerateRequest generation = {
      .max_new = options.max_tokens.value_or(SIZE_MAX),
      .sampling = {.temperature = options.temperature.value_or(0),
                   .top_k = static_cast<size_t>(options.top_k.value_or(0)),
                   .top_p = options.top_p.value_or(1),
                   .min_p = options.min_p.value_or(0),
                   .seed = options.seed.value_or(std::random_device()())}};
  const std::vector<PromptImage> images = intake.Read(request);
  text::EncodedPrompt prompt;
  if (tokenizer != nullptr) {
    prompt = text::EncodeWithBoundaries(*tokenizer, request, SizesOf(images), limits.prompt_tokens);
  } else if (request.raw) {
    prompt.ids = request.raw->ids;
    while (prompt.images.size() < images.size()) prompt.images.push_back(prompt.images.size());
  }
  // First, since shortening the prompt would not mend a schema.
  std::optional<text::ReplyConstraint> constraint =
      Constrain(tokenizer, request, unenforceable, limits.schema_steps);
  const size_t rows = CountRows(prompt, images);
  if (rows > limits.prompt_tokens) throw PromptTooLong(rows, limits.prompt_tokens);
  generation.prompt = std::move(prompt.ids);
  generation.save_at = std::move(prompt.boundaries);
  for (const size_t index : prompt.images) generation.images.push_back(images[index]);
  if (!generation.images.empty()) PlaceImages(intake.spec().tower.placeholder, generation);
  generation.logits_processor = {options, generation.prompt, std::move(constraint),
                                 BudgetThinking(tokenizer, request)};
  if (unenforceable == Unenforceable::kIsOnlyAskedFor) {
    if (!request.left_out.empty())
      Notice(fmt::format("not readable, and replaced by a note: {}",
                         fmt::join(request.left_out, ", ")));
    if (const std::vector<std::string> paths = ListUnenforced(request, generation); !paths.empty())
      Notice(fmt::format("left to the model, and not enforced: {}", fmt::join(paths, ", ")));
  }
  return generation;
}

std::vector<std::string> ListUnenforced(const text::ChatRequest& request,
                                        const GenerateRequest& generation) {
  std::vector<std::string> paths = request.unenforced;
  if (const std::optional<text::ReplyConstraint>& constraint =
          generation.logits_processor.constraint())
    paths.insert(paths.end(), constraint->unenforced().begin(), constraint->unenforced().end());
  return paths;
}

std::vector<TokenId> PromptAsWritten(const GenerateRequest& generation) {
  std::vector<TokenId> ids = generation.prompt;
  size_t removed = 0;
  for (const PromptImage& image : generation.images) {
    ids.erase(ids.begin() + (image.position - removed + 1), ids.begin() + (image.end() - removed));
    removed += image.rows - 1;
  }
  return ids;
}

void ResumeFrom(std::span<const TokenId> begun, GenerateRequest& generation) {
  generation.max_new -= begun.size();
  for (const TokenId token : begun) {
    generation.prompt.push_back(token);
    generation.logits_processor.Push(token);
  }
}

text::FinishReason FinishReasonOf(const GenerateResult& outcome, const text::ReplyParser* parser) {
  if (outcome.ending != Ending::kStop) return text::FinishReason::kLength;
  const bool calls = parser != nullptr && parser->finish_reason() == text::FinishReason::kToolCalls;
  return calls ? text::FinishReason::kToolCalls : text::FinishReason::kStop;
}

}  // namespace deltafin
