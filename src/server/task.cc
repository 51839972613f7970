#include "server/task.h"

#include <algorithm>

namespace deltafin::server {
namespace {

// A pass that is stopped loses all its work, so a client whose time-out is shorter than the prompt
// would retry for ever. Such a client comes back within seconds.
constexpr double kLongestWaitForRetryS = 15;
constexpr double kWaitForRetryShare = 0.1;  // Times the client's own wait, if others wait too.

}  // namespace

Task::Task(std::shared_ptr<const api::ApiRequest> request, std::string digest,
           const GenerateRequest& generate_request, const Cancellation& stopping, BytePool& pool)
    : request_(std::move(request)),
      digest_(std::move(digest)),
      prompt_tokens_(generate_request.prompt.size()),
      client_(generate_request.requester.client),
      seed_(generate_request.sampling.seed),
      cancellation_(&stopping),
      lease_(pool),
      choices_(request_->chat.options.answers) {}

void Task::TakeOver(const Task& earlier) {
  const std::scoped_lock lock(mutex_, earlier.mutex_);
  seed_ = earlier.seed_;
  choices_ = earlier.choices_;
  reply_bytes_ = earlier.reply_bytes_;
  lease_.Grow(reply_bytes_);
  // The last token may end its reply, which only drawing it again can tell.
  for (Choice& choice : choices_) {
    if (!choice.ending && !choice.tokens.empty()) choice.tokens.pop_back();
  }
}

void Task::SetCachedTokens(size_t tokens) {
  const std::scoped_lock lock(mutex_);
  if (!cached_tokens_) cached_tokens_ = std::min(tokens, prompt_tokens_);
}

void Task::SetProgress(double share, std::string_view detail) {
  const std::scoped_lock lock(mutex_);
  if (progress_.stage != api::RequestProgress::Stage::kReply)
    progress_ = {api::RequestProgress::Stage::kPrompt, share, std::string(detail)};
}

void Task::AddToken(size_t choice, api::DrawnToken token) {
  const std::scoped_lock lock(mutex_);
  progress_ = {api::RequestProgress::Stage::kReply, 1};
  choices_[choice].tokens.push_back(std::move(token));
  if (waker_) waker_();
}

void Task::EndChoice(size_t choice, Ending ending) {
  const std::scoped_lock lock(mutex_);
  choices_[choice].ending = ending;
  if (waker_) waker_();
}

void Task::Fail(const api::ApiError& error) {
  const std::scoped_lock lock(mutex_);
  if (!error_) error_ = error;
  cancellation_.Request();
  if (waker_) waker_();
}

bool Task::Attach(Waker waker) {
  const std::scoped_lock lock(mutex_);
  if (waker_ || cancellation_.is_requested()) return false;
  waker_ = std::move(waker);
  return true;
}

void Task::Detach() {
  const std::scoped_lock lock(mutex_);
  waker_ = nullptr;
  left_at_age_s_ = age_.seconds();
  if (progress_.stage != api::RequestProgress::Stage::kPrompt) cancellation_.Request();
}

void Task::StopIfNobodyCame(bool do_others_wait) {
  const std::scoped_lock lock(mutex_);
  const double wait_s = do_others_wait
                            ? std::min(kWaitForRetryShare * left_at_age_s_, kLongestWaitForRetryS)
                            : kLongestWaitForRetryS;
  if (!waker_ && age_.seconds() >= left_at_age_s_ + wait_s) cancellation_.Request();
}

void Task::Update(api::Answer& answer) const {
  const std::scoped_lock lock(mutex_);
  answer.set_cached_tokens(cached_tokens_.value_or(0));
  for (size_t index = 0; index < choices_.size(); ++index) {
    const auto& [tokens, ending] = choices_[index];
    for (const api::DrawnToken& token : std::span(tokens).subspan(answer.choices()[index].tokens))
      answer.Push(index, token);
    if (ending && !answer.choices()[index].finish_reason) answer.End(index, *ending);
  }
  if (error_) throw api::ApiError(*error_);
}

std::optional<std::vector<TokenId>> Task::BegunTokens(size_t choice) const {
  const std::scoped_lock lock(mutex_);
  if (choices_[choice].ending) return std::nullopt;
  std::vector<TokenId> ids;
  for (const api::DrawnToken& token : choices_[choice].tokens) ids.push_back(token.id);
  return ids;
}

size_t Task::cached_tokens() const {
  const std::scoped_lock lock(mutex_);
  return cached_tokens_.value_or(0);
}

api::RequestProgress Task::progress() const {
  const std::scoped_lock lock(mutex_);
  return progress_;
}

bool Task::has_ended() const {
  const std::scoped_lock lock(mutex_);
  return error_ || std::ranges::all_of(
                       choices_, [](const Choice& choice) { return choice.ending.has_value(); });
}

}  // namespace deltafin::server
