#include "cli/conversation_file.h"

#include "base/console.h"
#include "base/fail.h"
#include "io/checksum.h"
#include "io/private_files.h"
#include "text/text_file.h"

namespace deltafin {
namespace {

namespace fs = std::filesystem;

bool HoldsOtherThan(const fs::path& path, uint64_t checksum) {
  std::error_code ignored;
  return fs::is_regular_file(path, ignored) && Checksum(ReadWholeFile(path, SIZE_MAX)) != checksum;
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

Conversation ConversationFile::Load() {
  if (std::error_code ignored; fs::is_other(path_, ignored)) {
    Fail(ErrorKind::kIo, "{} is not a plain file; name one", path_.string());
  }
  const std::string bytes = ReadBytes(path_);
  const std::string text = DecodeText(bytes, path_.string());
  known_checksum_ = Checksum(bytes);
  try {
    return Conversation::Parse(text);
  } catch (const Error& error) {
    Fail(error.kind(), "{}: {}", path_.string(), error.what());
  }
}

void ConversationFile::Save(const Conversation& conversation) {
  if (HoldsOtherThan(path_, known_checksum_)) {
    const fs::path changed = std::exchange(path_, FindFreeNameBeside(path_));
    Notice(fmt::format("{} has been changed by something else, so this conversation goes on in {}",
                       changed.string(), path_.string()));
  }
  const std::string bytes = conversation.Format();
  ReplaceUsersFile(path_, bytes);
  known_checksum_ = Checksum(bytes);
}

}  // namespace deltafin
