#include <cstdlib>
#include <sstream>

#include "base/fail.h"
#include "cli/commands/commands.h"
#include "cli/files/model_path.h"
#include "engine/loading/ranks.h"

namespace deltafin::cli {
namespace {

// A key that comes from a file may end in a newline.
std::string WithoutTrailingBlanks(const std::string& key) {
  return key.substr(0, key.find_last_not_of(" \t\r\n") + 1);
}

// DELTAFIN_API_KEY has one key on each line.
std::vector<std::string> ReadKeysFromEnvironment() {
  const char* variable = std::getenv("DELTAFIN_API_KEY");
  if (variable == nullptr || *variable == '\0') return {};
  std::vector<std::string> keys;
  std::istringstream lines(variable);
  for (std::string line; std::getline(lines, line);) {
    if (std::string key = WithoutTrailingBlanks(line); !key.empty()) keys.push_back(std::move(key));
  }
  if (keys.empty()) Fail(ErrorKind::kUsage, "the API key is empty; give one, or leave it out");
  return keys;
}

}  // namespace

int ServeCommand(const ServeArgs& args) {
  EngineOptions engine = args.engine;
  if (!TakeRank(engine, [&] { return FindModel(args.model); })) return 0;
  server::ServerOptions options = args.server;
  std::vector<std::string>& keys = options.access.api_keys;
  for (std::string& key : keys) {
    key = WithoutTrailingBlanks(key);
    if (key.empty()) Fail(ErrorKind::kUsage, "the API key is empty; give one, or leave it out");
  }
  if (keys.empty()) keys = ReadKeysFromEnvironment();
  server::Serve(options, engine, LoadTokenizer(engine.model));
  return 0;
}

}  // namespace deltafin::cli
