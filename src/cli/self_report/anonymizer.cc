#include "cli/self_report/anonymizer.h"

#include <pwd.h>
#include <sys/utsname.h>
#include <unistd.h>

#include <algorithm>
#include <cctype>
#include <cstdlib>

#include "base/system/machine.h"

namespace deltafin::cli {
namespace {

// A name may be as short as "al", which is also a part of "Metal".
void ReplaceWholeWords(std::string& text, const std::string& word, std::string_view by) {
  const auto is_in_word = [&](size_t at) {
    return at < text.size() && std::isalnum(static_cast<unsigned char>(text[at])) != 0;
  };
  for (size_t at = text.find(word); at != std::string::npos; at = text.find(word, at)) {
    if ((at > 0 && is_in_word(at - 1)) || is_in_word(at + word.size())) {
      ++at;
    } else {
      text.replace(at, word.size(), by);
      at += by.size();
    }
  }
}

}  // namespace

Anonymizer::Anonymizer(const std::filesystem::path& scratch_folder) {
  const auto add = [&](const char* name, const char* by) {
    std::string word = name != nullptr ? name : "";
    word.erase(word.find_last_not_of('/') + 1);
    if (!word.empty()) replacements_.emplace_back(word, by);
  };
  add(std::getenv("HOME"), "~");
  add(std::getenv("USER"), "<user>");
  if (const passwd* user = getpwuid(getuid())) {
    add(user->pw_dir, "~");
    add(user->pw_name, "<user>");
  }
  add(scratch_folder.c_str(), "<drive>");
  add(ProgramPath().parent_path().c_str(), "<program>");
  utsname system = {};
  uname(&system);
  const std::string host = system.nodename;
  add(host.c_str(), "<host>");
  add(host.substr(0, host.find('.')).c_str(), "<host>");
  std::ranges::sort(replacements_, std::greater(),
                    [](const auto& replacement) { return replacement.first.size(); });
}

std::string Anonymizer::operator()(std::string text) const {
  for (const auto& [word, by] : replacements_) ReplaceWholeWords(text, word, by);
  return text;
}

}  // namespace deltafin::cli
