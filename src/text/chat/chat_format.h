#pragma once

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
  // For an image's segment, its place in ImageUrls(). Tool results may be shown in another order.
  int image = -1;
  bool ends_head = false;     // The tools, the effort and the system messages at the start.
  bool ends_message = false;  // One of the request's after that, or a run of tool results.
};

// K3's prompt for a chat request. `images` has the original size of each of ImageUrls(request).
// Throws kInvalidInput if it has not, or if a tool result belongs to no known tool.
std::vector<PromptSegment> RenderChat(const ChatRequest& request,
                                      std::span<const ImageSize> images = {});

// The prompt's ids for any request: a chat as rendered above, with one <|media_pad|> for each
// image, or a plain completion's text in special mode, after its images unless it has their
// pads itself. Throws as RenderChat and Encode do, and
// kUnsupported for a chat if the tokenizer lacks K3's markers.
std::vector<TokenId> EncodePrompt(const Tokenizer& tokenizer, const ChatRequest& request,
                                  std::span<const ImageSize> images = {});

struct EncodedPrompt {
  std::vector<TokenId> ids;
  size_t length = 0;  // If that is beyond `most_ids`, the rest were only counted.
  // Ascending lengths at which a chat's later prompts are likely to leave it: after its head, and
  // after each of its last two messages.
  std::vector<size_t> boundaries;
  std::vector<size_t> images;  // In the order of the pads: their places in ImageUrls().
};
EncodedPrompt EncodeWithBoundaries(const Tokenizer& tokenizer, const ChatRequest& request,
                                   std::span<const ImageSize> images = {},
                                   size_t most_ids = SIZE_MAX);

}  // namespace deltafin::text
