#include "cli/files/output_guard.h"

#include <memory>
#include <optional>
#include <utility>

#include "cli/files/distinct_files.h"
#include "cli/files/model_path.h"

namespace deltafin::cli {
namespace {

// The files that one command's flags name.
struct NamedFiles {
  void Note(const Flag& flag, const std::string& value) {
    if (flag.is_output) {
      outputs.push_back({flag.names, value});
      if (!flag.sidecar.empty()) outputs.push_back({flag.names, value + flag.sidecar});
    } else if (flag.type == "F") {
      inputs.push_back({flag.names, value});
    } else if (flag.type == "M" || flag.type == "STORE") {
      model = value;
    } else if (flag.type == "CHECKPOINT" || flag.names == "--draft-model") {
      other_models.push_back(value);
    }
  }

  void Check() const {
    std::vector<std::filesystem::path> models;
    if (auto folder = FindModelIfAny(model)) models.push_back(std::move(*folder));
    for (const std::string& name : other_models) models.push_back(FindCheckpoint(name));
    RequireHarmlessOutputs(inputs, outputs, models);
  }

  std::vector<FileFlag> inputs, outputs;
  std::optional<std::string> model;
  std::vector<std::string> other_models;
};

}  // namespace

void GuardOutputsOf(Command& command) {
  for (Command& subcommand : command.subcommands) GuardOutputsOf(subcommand);
  if (!command.action) return;
  const auto named = std::make_shared<NamedFiles>();
  for (Flag& flag : command.flags) {
    if (!flag.take) continue;
    flag.take = [named, &flag, take = flag.take](const std::string& value) {
      take(value);
      named->Note(flag, value);
    };
  }
  command.action = [named, action = command.action] {
    named->Check();
    return action();
  };
}

}  // namespace deltafin::cli
