#pragma once

// Commands and their flags, as plain data. Parsing, help and shell completion all come from it.

#include <deque>
#include <functional>
#include <list>
#include <memory>
#include <string>
#include <utility>
#include <vector>

namespace deltafin::cli {

// Returns the exit status or throws.
using Action = std::function<int()>;

struct Flag {
  Flag& Require() {
    is_required = true;
    return *this;
  }
  // At most one of a command's alternatives may be given.
  Flag& MakeAlternative() {
    is_alternative = true;
    return *this;
  }
  // The flag names a file that the command writes. A `suffix` names a sidecar that it also writes.
  Flag& MarkOutput(const char* suffix = "") {
    is_output = true;
    sidecar = suffix;
    return *this;
  }

  std::string names;  // Separated by commas. A name without dashes is positional.
  // The value's name in the help. A shell offers files for F, and folders for M, STORE, FOLDER
  // and what starts with DIR.
  std::string type;
  std::string help;
  std::string heading;
  std::function<void(const std::string&)> take;  // Throws an Error. A switch has `is_on` instead.
  bool* is_on = nullptr;
  bool repeats = false;
  bool is_required = false;
  bool is_alternative = false;
  bool is_output = false;
  std::string sidecar;
  std::vector<const char*> suggestions;  // Values that shell completion offers, not the only ones.
};

struct Command {
  std::string name;
  std::string summary;
  std::string example;
  Action action;  // Empty if the command only holds subcommands.
  // References to flags and subcommands stay valid as more are added.
  std::deque<Flag> flags;
  std::list<Command> subcommands;
};

// Adds a subcommand that runs with the returned arguments, which it owns.
template <typename Args>
std::pair<Command&, Args&> AddCommand(Command& parent, const char* name, const char* summary,
                                      const char* example, int (*run)(const Args&)) {
  const auto args = std::make_shared<Args>();
  parent.subcommands.push_back({name, summary, example, [args, run] { return run(*args); }});
  return {parent.subcommands.back(), *args};
}

// A heading of a command's help, and the flags under it. Targets must outlive the parsing.
class Flags {
 public:
  using Suggestions = std::initializer_list<const char*>;

  Flags(Command& command, const char* heading) : command_(command), heading_(heading) {}

  template <typename Target, typename Parse>
  Flag& Add(const char* names, const char* type, const char* help, Target& target, Parse parse,
            Suggestions suggestions = {}) const {
    Flag& flag = Append(names, type, help);
    flag.take = [&target, parse](const std::string& text) { target = parse(text); };
    flag.suggestions = suggestions;
    return flag;
  }

  template <typename Target>
  Flag& AddText(const char* names, const char* type, const char* help, Target& target,
                Suggestions suggestions = {}) const {
    return Add(names, type, help, target, std::identity(), suggestions);
  }

  // A flag that may be given several times.
  template <typename Value, typename Parse>
  Flag& AddEach(const char* names, const char* type, const char* help, std::vector<Value>& target,
                Parse parse) const {
    Flag& flag = Append(names, type, help);
    flag.take = [&target, parse](const std::string& text) { target.push_back(parse(text)); };
    flag.repeats = true;
    return flag;
  }

  Flag& AddSwitch(const char* names, const char* help, bool& target) const;

  // A flag whose `take` the caller sets.
  Flag& Append(const char* names, const char* type, const char* help) const;

 private:
  Command& command_;
  const char* heading_;
};

// Gives each flag its value, and returns the action of the command that is named, or one that
// prints the help or the version. Throws kUsage.
Action ParseCommand(const Command& root, const std::string& version, int argc,
                    const char* const* argv);

// Gives each flag its value from one string, without subcommands or help. Throws kUsage. The
// message for a malformed line is put between `before` and `after`.
void ParseFlags(const Command& command, const std::string& line, const std::string& before,
                const std::string& after);

}  // namespace deltafin::cli
