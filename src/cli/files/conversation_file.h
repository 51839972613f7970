#pragma once

#include <cstdint>
#include <filesystem>

#include "text/chat/conversation.h"

namespace deltafin::cli {

// Where a conversation is kept. It never overwrites what another chat or an editor has put there.
class ConversationFile {
 public:
  // Throws kUsage for a path in another engine's install.
  explicit ConversationFile(std::filesystem::path path);

  const std::filesystem::path& path() const { return path_; }

  // Throws as ReadTextFile and ParseChatRequest do, naming the file.
  text::Conversation Load();
  // Replaces the file atomically. If something else has changed it, the conversation moves to a new
  // file beside it, with a notice. A new file is private to the user.
  void Save(const text::Conversation& conversation);

 private:
  std::filesystem::path path_;
  uint64_t known_checksum_ = 0;
};

}  // namespace deltafin::cli
