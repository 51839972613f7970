#include "cli/files/conversation_file.h"

#include <utility>

#include "base/console.h"
#include "base/fail.h"
#include "cli/files/foreign_weights.h"
#include "io/checksum/checksum.h"
#include "io/files/private_files.h"
#include "text/text_file.h"

namespace deltafin::cli {
namespace {

namespace fs = std::filesystem;

bool HoldsOtherThan(const fs::path& path, uint64_t checksum) {
  std::error_code ignored;
  return fs::is_regular_file(path, ignored) &&
         io::Checksum(io::ReadWholeFile(path, SIZE_MAX)) != checksum;
}

fs::path FindFreeNameBeside(const fs::path& path) {
  for (size_t number = 2;; ++number) {
    fs::path other = path;
    other.replace_filename(
        fmt::format("{}-{}{}", path.stem().string(), number, path.extension().string()));
    if (std::error_code ignored; !fs::exists(other, ignored)) return other;
  }
}

}  // namespace

ConversationFile::ConversationFile(fs::path path) : path_(std::move(path)) {
  RefuseForeignOutput("the chat's file", path_);
}

text::Conversation ConversationFile::Load() {
  if (std::error_code ignored; fs::is_other(path_, ignored)) {
    Fail(ErrorKind::kIo, "{} is not a plain file; name one", path_.string());
  }
  const std::string bytes = text::ReadBytes(path_);
  const std::string text = text::DecodeText(bytes, path_.string());
  known_checksum_ = io::Checksum(bytes);
  try {
    return text::Conversation::Parse(text);
  } catch (const Error& error) {
    Fail(error.kind(), "{}: {}", path_.string(), error.what());
  }
}

void ConversationFile::Save(const text::Conversation& conversation) {
  if (HoldsOtherThan(path_, known_checksum_)) {
    const fs::path changed = std::exchange(path_, FindFreeNameBeside(path_));
    Notice(fmt::format("{} has been changed by something else, so this conversation goes on in {}",
                       changed.string(), path_.string()));
  }
  const std::string bytes = conversation.Format();
  io::ReplaceUsersFile(path_, bytes);
  known_checksum_ = io::Checksum(bytes);
}

}  // namespace deltafin::cli
