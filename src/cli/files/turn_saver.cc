#include "cli/files/turn_saver.h"

#include <fmt/format.h>

#include <algorithm>
#include <chrono>
#include <utility>

#include "base/console.h"
#include "base/stopwatch.h"

namespace deltafin::cli {

TurnSaver::TurnSaver(ConversationFile& file, text::Conversation& asked, bool replaces)
    : file_(file), asked_(asked) {
  if (!replaces) Save(std::nullopt);
  thread_ = std::thread([this] { SaveUpdates(); });
}

TurnSaver::~TurnSaver() {
  {
    const std::scoped_lock lock(mutex_);
    is_ending_ = true;
  }
  changed_.notify_one();
  thread_.join();
}

void TurnSaver::Update(text::Reply so_far) {
  const std::scoped_lock lock(mutex_);
  if (!std::exchange(unsaved_, std::move(so_far))) changed_.notify_one();
}

void TurnSaver::SaveUpdates() {
  // Short enough that each token is saved at K3's best pace, of about one a second.
  constexpr double kLeastPauseS = 0.5;
  for (double pause_s = kLeastPauseS;;) {
    std::unique_lock lock(mutex_);
    changed_.wait_for(lock, std::chrono::duration<double>(pause_s), [&] { return is_ending_; });
    changed_.wait(lock, [&] { return is_ending_ || unsaved_; });
    if (is_ending_) return;
    const std::optional<text::Reply> reply = std::exchange(unsaved_, std::nullopt);
    lock.unlock();
    const Stopwatch saving;
    Save(reply);
    // The drive may also hold weights, so even a huge file leaves it free for half of the time.
    pause_s = std::max(kLeastPauseS, saving.seconds());
  }
}

void TurnSaver::Save(const std::optional<text::Reply>& reply) {
  try {
    // The reply is added in place, since a copy would hold every image once more.
    if (reply) asked_.AddReply(*reply);
    file_.Save(asked_);
  } catch (const std::exception& error) {
    if (!std::exchange(has_failed_, true))
      Notice(fmt::format("this turn is not saved yet: {}", error.what()));
  }
  asked_.DropAfterLastUserMessage();
}

}  // namespace deltafin::cli
