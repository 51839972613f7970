#include <cstdlib>
#include <sstream>

#include "base/fail.h"
#include "cli/commands/commands.h"
#include "cli/files/model_path.h"
#include "engine/loading/ranks.h"
#include "open/open_model.h"

namespace deltafin::cli {
namespace {

// The flags' keys, or else DELTAFIN_API_KEY's lines. Keys from files may have trailing blanks.
std::vector<std::string> ChooseKeys(std::vector<std::string> keys) {
  constexpr std::string_view kBlanks = " \t\r\n";
  if (const char* variable = std::getenv("DELTAFIN_API_KEY"); keys.empty() && variable != nullptr) {
    std::istringstream lines(variable);
    for (std::string line; std::getline(lines, line);) {
      if (line.find_first_not_of(kBlanks) != std::string::npos) keys.push_back(line);
    }
    if (keys.empty() && *variable != '\0') keys.emplace_back();  // Refused below.
  }
  for (std::string& key : keys) {
    key.erase(key.find_last_not_of(kBlanks) + 1);
    if (key.empty()) Fail(ErrorKind::kUsage, "the API key is empty; give one, or leave it out");
  }
  return keys;
}

}  // namespace

int ServeCommand(const ServeArgs& args) {
  EngineOptions engine = args.engine;
  if (!TakeRank(engine, [&] { return FindModel(args.model); })) return 0;
  server::ServerOptions options = args.server;
  options.access.api_keys = ChooseKeys(options.access.api_keys);
  const text::Tokenizer tokenizer = LoadTokenizer(engine.model);
  options.service.family = ReadFamily(engine.model);
  server::Serve(options, engine, tokenizer);
  return 0;
}

}  // namespace deltafin::cli
