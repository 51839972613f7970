#pragma once

#include <functional>
#include <span>
#include <string>
#include <vector>

#include "base/image_size.h"
#include "base/token.h"
#include "text/chat/chat_request.h"
#include "text/tokenizer/tokenizer.h"

namespace deltafin::text {

// A stretch of a prompt that is encoded by its own call. Only our own markers use special mode,
// which is why no text in a request can pose as one.
struct PromptSegment {
  std::string text;
  Tokenizer::Mode mode = Tokenizer::Mode::kOrdinary;
  // The index in ImageUrls() of the image here, or -1. Tool results may reorder the images.
  int image = -1;
  bool ends_head = false;     // Ends the head: the tools, the effort and the first system messages.
  bool ends_message = false;  // Ends a message after the head, or a run of tool results.
};

// Renders K3's prompt for a chat. `images` has the original size of each of ImageUrls(request).
// Throws kInvalidInput if their counts differ, or if a tool result belongs to no known tool.
void RenderChat(const ChatRequest& request, std::span<const ImageSize> images,
                const std::function<void(const PromptSegment&)>& take);

// Encodes any request's prompt. A chat is rendered as by RenderChat, with one <|media_pad|> for
// each image. A plain completion's text is encoded in special mode, after its images unless it has
// their pads itself. Throws as RenderChat and Tokenizer::Encode do, and kUnsupported for a chat if
// the tokenizer lacks K3's markers.
std::vector<TokenId> EncodePrompt(const Tokenizer& tokenizer, const ChatRequest& request,
                                  std::span<const ImageSize> images = {});

struct EncodedPrompt {
  std::vector<TokenId> ids;
  size_t length = 0;  // The whole prompt's tokens. Beyond `most_ids`, they are only counted.
  // Ascending lengths at which a chat's later prompts are likely to diverge from this one, for the
  // prefix cache: after its head, and after each of its last two messages.
  std::vector<size_t> boundaries;
  std::vector<size_t> images;  // The index in ImageUrls() of each <|media_pad|>'s image.
};
// Encodes as EncodePrompt does, but keeps at most `most_ids` ids, and reports the layout too.
EncodedPrompt EncodeWithBoundaries(const Tokenizer& tokenizer, const ChatRequest& request,
                                   std::span<const ImageSize> images = {},
                                   size_t most_ids = SIZE_MAX);

}  // namespace deltafin::text
