#pragma once

#include <memory>
#include <optional>
#include <string>

struct editline;
struct history;

namespace deltafin::cli {

// Reads a user's messages from stdin: on a terminal with editing and a history, and else plainly.
class LineEditor {
 public:
  LineEditor();

  // A line that ends in a backslash goes on in the next, and so do lines that are pasted together.
  // Ctrl-C gives an empty message, and the end of the input none.
  std::optional<std::string> ReadMessage();

  bool is_terminal() const { return editor_ != nullptr; }

 private:
  static LineEditor& Of(editline* editor);
  static const char* Prompt(editline* editor);
  static unsigned char Abandon(editline* editor, int key);
  std::optional<std::string> ReadLine();

  std::unique_ptr<struct history, void (*)(struct history*)> history_;
  std::unique_ptr<editline, void (*)(editline*)> editor_;
  bool is_continuing_ = false;
  bool is_abandoned_ = false;
};

}  // namespace deltafin::cli
