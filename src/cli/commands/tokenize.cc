#include <fmt/format.h>
#include <fmt/ranges.h>

#include "cli/files/model_path.h"
#include "cli/files/prompt.h"
#include "cli/terminal/output.h"
#include "image/data_url.h"
#include "image/image.h"
#include "open/open_model.h"
#include "text/chat/chat_format.h"

namespace deltafin::cli {
namespace {

// Needs no vision encoder, since each image is printed as one placeholder.
std::vector<ImageSize> MeasureImages(const text::ChatRequest& request) {
  std::vector<ImageSize> sizes;
  for (const std::string_view url : text::ImageUrls(request)) {
    const std::string name = fmt::format("image {}", sizes.size() + 1);
    sizes.push_back(image::MeasureImage(image::ReadDataUrl(url, name), name));
  }
  return sizes;
}

}  // namespace

int Tokenize(const TokenizeArgs& args) {
  const std::filesystem::path model = FindModel(args.model);
  const text::ChatRequest request = ReadRequest(args.prompt);
  const text::Tokenizer tokenizer = text::Tokenizer::Load(FindModelFiles(model));
  const std::vector<ImageSize> images = MeasureImages(request);
  const bool is_ordinary = request.raw && !args.prompt.request && !args.special && images.empty();
  const std::vector<TokenId> ids =
      is_ordinary ? tokenizer.Encode(request.raw->text, text::Tokenizer::Mode::kOrdinary)
                  : EncodePrompt(tokenizer, request, images);
  PrintResult(fmt::format("[{}]\n", fmt::join(ids, ", ")));
  return 0;
}

}  // namespace deltafin::cli
