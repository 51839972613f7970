#pragma once

#include <optional>
#include <string>
#include <vector>

namespace deltafin::measure {

// How this process was started. A measuring child is the program started again with its parent's
// arguments, so it comes to the same command with the same options.
struct Invocation {
  static Invocation Parse(int argc, const char* const* argv);

  std::vector<std::string> arguments;  // The user's, without the program's name.
  std::optional<int> parent_socket;    // Set in a measuring child.
};

}  // namespace deltafin::measure
