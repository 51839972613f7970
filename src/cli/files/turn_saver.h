#pragma once

#include <condition_variable>
#include <mutex>
#include <optional>
#include <thread>

#include "cli/files/conversation_file.h"

namespace deltafin::cli {

// Keeps a turn in its file while it is answered, so that a kill loses little of it. It writes on a
// thread of its own, at most twice a second, so the reply never waits for the drive. A failure
// gives one notice. The last save is the caller's, after this is destroyed.
class TurnSaver {
 public:
  // `asked` ends with the user's message, and is saved at once unless it `replaces` a turn, which
  // then stays in the file until the first Update. Nothing else may use `file` or `asked`
  // meanwhile.
  TurnSaver(ConversationFile& file, text::Conversation& asked, bool replaces);
  TurnSaver(const TurnSaver&) = delete;
  TurnSaver& operator=(const TurnSaver&) = delete;
  ~TurnSaver();

  void Update(text::Reply so_far);

 private:
  void SaveUpdates();
  void Save(const std::optional<text::Reply>& reply);

  ConversationFile& file_;
  text::Conversation& asked_;
  bool has_failed_ = false;

  std::mutex mutex_;  // Guards unsaved_ and is_ending_.
  std::condition_variable changed_;
  std::optional<text::Reply> unsaved_;
  bool is_ending_ = false;
  std::thread thread_;
};

}  // namespace deltafin::cli
