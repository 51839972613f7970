#include <fmt/format.h>
#include <fmt/ranges.h>

#include "cli/model_path.h"
#include "cli/output.h"
#include "cli/prompt.h"
#include "format/open_model.h"
#include "text/chat_format.h"

namespace deltafin {

int Tokenize(const TokenizeArgs& args) {
  const std::filesystem::path model = FindModelFiles(FindModel(args.model));
  const ChatRequest request = ReadRequest(args.prompt);
  const Tokenizer tokenizer = Tokenizer::Load(model);
  const bool is_ordinary = request.raw && !args.prompt.request && !args.special;
  const std::vector<TokenId> ids =
      is_ordinary ? tokenizer.Encode(request.raw->text, Tokenizer::Mode::kOrdinary)
                  : EncodePrompt(tokenizer, request);
  PrintResult(fmt::format("[{}]\n", fmt::join(ids, ", ")));
  return 0;
}

}  // namespace deltafin
