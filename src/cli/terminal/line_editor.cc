#include "cli/terminal/line_editor.h"

#include <histedit.h>
#include <poll.h>
#include <unistd.h>

#include <clocale>
#include <cstdlib>
#include <iostream>

namespace deltafin::cli {
namespace {

constexpr int kHistoryLines = 1000;
constexpr int kPasteGapMs = 20;

// In any other locale libedit drops what is not ASCII.
void UseUtf8() {
  for (const char* locale : {"", "C.UTF-8", "en_US.UTF-8"}) {
    if (std::setlocale(LC_CTYPE, locale) != nullptr && MB_CUR_MAX >= 4) return;
  }
}

bool IsMoreWaiting() {
  pollfd input = {.fd = STDIN_FILENO, .events = POLLIN};
  return poll(&input, 1, kPasteGapMs) > 0 && input.revents == POLLIN;
}

}  // namespace

LineEditor::LineEditor() : history_(nullptr, history_end), editor_(nullptr, el_end) {
  if (isatty(STDIN_FILENO) == 0 || isatty(STDERR_FILENO) == 0) return;
  UseUtf8();
  history_.reset(history_init());
  HistEvent event;
  history(history_.get(), &event, H_SETSIZE, kHistoryLines);
  editor_.reset(el_init("deltafin", stdin, stderr, stderr));
  EditLine* editor = editor_.get();
  el_set(editor, EL_CLIENTDATA, this);
  el_set(editor, EL_EDITOR, "emacs");
  el_set(editor, EL_SIGNAL, 1);
  el_set(editor, EL_HIST, history, history_.get());
  el_set(editor, EL_PROMPT, Prompt);
  // While editing, Ctrl-C is a key and no signal.
  el_set(editor, EL_SETTY, "-d", "-intr", nullptr);
  el_set(editor, EL_ADDFN, "abandon", "Drop the message", Abandon);
  el_set(editor, EL_BIND, "^C", "abandon", nullptr);
  el_set(editor, EL_BIND, "^I", "ed-insert", nullptr);
  el_set(editor, EL_BIND, "^W", "ed-delete-prev-word", nullptr);
  el_set(editor, EL_BIND, "\\e[3~", "ed-delete-next-char", nullptr);
  el_source(editor, nullptr);
}

std::optional<std::string> LineEditor::ReadMessage() {
  std::string message;
  is_abandoned_ = false;
  for (is_continuing_ = false;; is_continuing_ = true) {
    const std::optional<std::string> line = ReadLine();
    if (is_abandoned_) return "";
    if (!line) return is_continuing_ ? std::optional(message) : std::nullopt;
    message += *line;
    if (message.ends_with('\\')) {
      message.pop_back();
    } else if (!is_terminal() || !IsMoreWaiting()) {
      break;
    }
    message += '\n';
  }
  if (HistEvent event; is_terminal() && !message.empty()) {
    history(history_.get(), &event, H_ENTER, message.c_str());
  }
  return message;
}

LineEditor& LineEditor::Of(EditLine* editor) {
  void* self = nullptr;
  el_get(editor, EL_CLIENTDATA, &self);
  return *static_cast<LineEditor*>(self);
}

const char* LineEditor::Prompt(EditLine* editor) { return Of(editor).is_continuing_ ? "  " : "> "; }

unsigned char LineEditor::Abandon(EditLine* editor, int /*key*/) {
  Of(editor).is_abandoned_ = true;
  std::fputs("^C\n", stderr);
  return CC_EOF;
}

std::optional<std::string> LineEditor::ReadLine() {
  std::string line;
  if (is_terminal()) {
    // Otherwise the prompt shows first, and a quick Ctrl-C is still a signal.
    el_set(editor_.get(), EL_PREP_TERM, 1);
    int count = 0;
    const char* text = el_gets(editor_.get(), &count);
    if (text == nullptr) return std::nullopt;
    line = text;
  } else if (!std::getline(std::cin, line)) {
    return std::nullopt;
  }
  while (line.ends_with('\n') || line.ends_with('\r')) line.pop_back();
  return line;
}

}  // namespace deltafin::cli
