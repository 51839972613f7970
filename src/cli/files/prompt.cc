#include "cli/files/prompt.h"

#include <unistd.h>

#include <algorithm>

#include "base/fail.h"
#include "image/data_url.h"
#include "image/image.h"
#include "text/chat/tool_declarations.h"
#include "text/json/json_reader.h"
#include "text/text_file.h"

namespace deltafin::cli {
namespace {

std::string ReadPromptText(const PromptArgs& args) {
  if (args.text) return *args.text;
  if (args.file) return text::ReadTextFile(*args.file);
  if (isatty(STDIN_FILENO) != 0) {
    Fail(ErrorKind::kUsage,
         "there is no prompt; give --prompt, --prompt-file or --request, or pipe a text in");
  }
  return text::ReadStandardInput();
}

text::ChatRequest ReadRequestFile(const std::filesystem::path& path) {
  const std::string body = text::ReadTextFile(path);
  try {
    const text::JsonValue root = text::ParseJson(body, "the request");
    text::RequireSoundDeclarations(text::JsonField(root));
    return text::ParseChatRequest(text::JsonField(root));
  } catch (const Error& error) {
    Fail(error.kind(), "{}: {}", path.string(), error.what());
  }
}

void RefuseFlagsThatDoNotApply(const PromptArgs& args) {
  if (args.ids && args.chat) Fail(ErrorKind::kUsage, "--chat needs a text, not --prompt-ids");
  if (args.system && args.request)
    Fail(ErrorKind::kUsage, "put the system message in the request, not in --system");
  if (args.system && !args.chat) Fail(ErrorKind::kUsage, "--system needs --chat");
  if (args.effort && !args.chat && !args.request)
    Fail(ErrorKind::kUsage, "--reasoning-effort needs --chat");
}

// In a chat, images go ahead of the text of the user's last message.
void AddImages(std::span<const std::filesystem::path> paths, text::ChatRequest& request) {
  std::vector<std::string> urls;
  std::ranges::transform(paths, std::back_inserter(urls), ReadImageFile);
  if (request.raw) {
    request.raw->image_urls = std::move(urls);
    return;
  }
  const auto last = std::find_if(
      request.messages.rbegin(), request.messages.rend(),
      [](const text::ChatMessage& message) { return message.role == text::ChatRole::kUser; });
  if (last == request.messages.rend() && !urls.empty())
    Fail(ErrorKind::kUsage, "--image needs a message of the user's to go with");
  for (size_t i = 0; i < urls.size(); ++i)
    last->content.insert(last->content.begin() + i, {std::move(urls[i]), /*is_image=*/true});
}

}  // namespace

std::string ReadImageFile(const std::filesystem::path& path) {
  const std::string bytes = text::ReadBytes(path);
  image::MeasureImage(bytes, path.string());
  return image::MakeDataUrl(bytes);
}

text::ChatRequest ReadRequest(const PromptArgs& args) {
  RefuseFlagsThatDoNotApply(args);
  text::ChatRequest request;
  if (args.request) {
    request = ReadRequestFile(*args.request);
  } else if (args.ids) {
    request.raw = text::RawPrompt{.ids = *args.ids};
  } else if (args.chat) {
    std::string text = ReadPromptText(args);
    if (text.empty() && args.images.empty())
      Fail(ErrorKind::kInvalidInput, "the prompt is empty; give it some text");
    request = text::MakeChatRequest(std::move(text), args.system.value_or(""));
  } else {
    request = text::MakeRawRequest(ReadPromptText(args));
  }
  if (args.effort) request.effort = *args.effort;
  AddImages(args.images, request);
  text::RefuseFurtherAnswers(request);
  return request;
}

}  // namespace deltafin::cli
