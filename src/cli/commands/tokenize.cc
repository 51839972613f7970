#include <fmt/format.h>
#include <fmt/ranges.h>

#include "cli/model_path.h"
#include "cli/output.h"
#include "cli/prompt.h"
#include "format/open_model.h"
#include "image/data_url.h"
#include "image/image.h"
#include "text/chat_format.h"

namespace deltafin {
namespace {

// That needs no tower, since each is one placeholder here.
std::vector<ImageSize> MeasureImages(const ChatRequest& request) {
  std::vector<ImageSize> sizes;
  for (const std::string_view url : ImageUrls(request)) {
    const std::string name = fmt::format("image {}", sizes.size() + 1);
    sizes.push_back(MeasureImage(ReadDataUrl(url, name), name));
  }
  return sizes;
}

}  // namespace

int Tokenize(const TokenizeArgs& args) {
  const std::filesystem::path model = FindModel(args.model);
  const ChatRequest request = ReadRequest(args.prompt);
  const Tokenizer tokenizer = Tokenizer::Load(FindModelFiles(model));
  const std::vector<ImageSize> images = MeasureImages(request);
  const bool is_ordinary = request.raw && !args.prompt.request && !args.special && images.empty();
  const std::vector<TokenId> ids =
      is_ordinary ? tokenizer.Encode(request.raw->text, Tokenizer::Mode::kOrdinary)
                  : EncodePrompt(tokenizer, request, images);
  PrintResult(fmt::format("[{}]\n", fmt::join(ids, ", ")));
  return 0;
}

}  // namespace deltafin
