#include "server/service.h"

#include <fmt/format.h>

#include <algorithm>
#include <chrono>

#include "base/console.h"
#include "engine/requests.h"
#include "io/watchdog.h"
#include "text/chat_format.h"

namespace deltafin {
namespace {

constexpr size_t kMostAbandoned = 8;
constexpr double kSnapshotIntervalS = 0.2;
// An idle server that has lost a rank should not go on looking healthy.
constexpr std::chrono::seconds kRankCheckInterval(1);

ApiError Stopping() { return {503, "the server is stopping"}; }

// A stall other than the reader's may be of no request's concern, such as saving a prefix.
Health JudgeService(const Engine& engine, std::span<const DriveUse> drives,
                    std::span<const std::string> stalls) {
  if (engine.HasModelChanged()) return Health::kUnavailable;
  return std::max(JudgeHealth(drives), stalls.empty() ? Health::kOk : Health::kDegraded);
}

}  // namespace

Service::Service(Engine& engine, const Tokenizer& tokenizer, ServiceOptions options)
    : engine_(engine),
      tokenizer_(tokenizer),
      options_(std::move(options)),
      parallel_(engine.parallel()),
      status_{
          .engine = engine.Stats(), .context = engine.longest_context(), .parallel = parallel_} {}

void Service::Run() {
  while (true) {
    std::deque<Order> orders;
    {
      std::unique_lock lock(mutex_);
      if (engine_.unfinished() == 0) {
        const auto has_news = [&] { return !inbox_.empty() || stopping_.is_requested(); };
        while (!wake_.wait_for(lock, kRankCheckInterval, has_news)) engine_.RequireRanks();
        if (inbox_.empty()) return;
      }
      orders.swap(inbox_);
    }
    for (; !orders.empty(); orders.pop_front()) Start(orders.front());
    engine_.Step([this] { Tend(); });
    EngineStats stats = engine_.Stats();
    const std::scoped_lock lock(mutex_);
    status_.engine = std::move(stats);
  }
}

void Service::Stop() {
  const std::scoped_lock lock(mutex_);
  stopping_.Request();
  for (const std::shared_ptr<Task>& task : held_) {
    if (!task->has_ended()) task->Fail(Stopping());
  }
  wake_.notify_one();
}

Service::Ticket Service::Submit(ApiRequest request, std::string digest, bool is_retry,
                                Waker waker) {
  {
    const std::scoped_lock lock(mutex_);
    RequireRoom(0);
  }
  Generation generation = Prepare(request);
  const bool is_repeatable = generation.sampling.temperature == 0 || request.chat.options.seed;

  const std::scoped_lock lock(mutex_);
  RequireRoom(generation.ImageBytes());
  std::shared_ptr<Task> earlier;
  if (const auto same = std::ranges::find(abandoned_, digest, &Task::digest);
      same != abandoned_.end()) {
    earlier = *same;
    abandoned_.erase(same);
    if (earlier->Attach(waker)) return TicketFor(earlier);
  }
  const auto task = std::make_shared<Task>(std::make_shared<ApiRequest>(std::move(request)),
                                           std::move(digest), generation, stopping_,
                                           is_repeatable || is_retry ? earlier.get() : nullptr);
  task->Attach(std::move(waker));
  inbox_.push_back({task, std::move(generation)});
  wake_.notify_one();
  return TicketFor(task);
}

size_t Service::CountUnfinished() const {
  return std::ranges::count_if(held_, [](const auto& task) { return !task->has_ended(); });
}

void Service::RequireRoom(size_t image_bytes) const {
  if (stopping_.is_requested()) throw Stopping();
  // A drive that is merely missing fails the requests that need it, and holds up no other.
  if (std::ranges::any_of(engine_.DriveStats(), &DriveUse::is_awaited)) {
    throw ApiError(503, "a drive does not answer, and no other has its weights; /status names it");
  }
  for (const std::shared_ptr<Task>& task : held_)
    image_bytes += task->has_ended() ? 0 : task->image_bytes();
  if (image_bytes > options_.image_bytes) {
    throw ApiError(429,
                   "the server holds as many images as it has room for; try again later, or raise "
                   "--max-request-bytes",
                   "rate_limit_exceeded");
  }
  const size_t unfinished = CountUnfinished();
  if (unfinished < parallel_ + options_.queue) return;
  throw ApiError(
      429,
      fmt::format("the server is full, with {} requests; try again later, or raise --queue",
                  unfinished),
      "rate_limit_exceeded");
}

Generation Service::Prepare(ApiRequest& request) const {
  FillIn(request.chat.options, options_.defaults);
  Generation generation =
      MakeGeneration(&tokenizer_, engine_.images(), request.chat, Unenforceable::kThrows);
  for (ChatMessage& message : request.chat.messages) {
    std::erase_if(message.content, [](const ContentPart& part) {
      return part.is_image;
    });  // The generation has them.
  }
  generation.max_new = std::min(generation.max_new, options_.max_tokens.value_or(SIZE_MAX));
  if (generation.prompt.size() > engine_.longest_context()) {
    // Agents know this wording, and answer it by shortening their history.
    throw ApiError(400,
                   fmt::format("prompt is too long: {} tokens > {} maximum",
                               generation.prompt.size(), engine_.longest_context()),
                   "context_length_exceeded");
  }
  try {
    engine_.Check(generation);
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::kOutOfMemory) throw;
    throw ApiError(400, error.what(), "context_length_exceeded");
  }
  return generation;
}

size_t Service::CountTokens(const ChatRequest& chat) const {
  const std::vector<PromptImage> images = engine_.images().Read(chat);
  size_t count = EncodePrompt(tokenizer_, chat, SizesOf(images)).size();
  for (const PromptImage& image : images) count += image.rows - 1;
  return count;
}

Service::Ticket Service::TicketFor(const std::shared_ptr<Task>& task) {
  held_.push_back(task);
  return {task.get(), [this, task](const Task* /*same*/) { Release(task); }};
}

void Service::Release(const std::shared_ptr<Task>& task) {
  const std::scoped_lock lock(mutex_);
  held_.remove(task);
  task->Detach();
  std::erase_if(inbox_, [&](const Order& order) { return order.task == task; });
  if (task->has_ended() || task->progress().stage == RequestProgress::Stage::kQueued) return;
  abandoned_.push_front(task);
  if (abandoned_.size() <= kMostAbandoned) return;
  abandoned_.back()->Fail({503, "nobody waits for it"});
  abandoned_.pop_back();
}

void Service::Start(const Order& order) {
  const std::vector<Task::Choice> choices = order.task->choices();
  try {
    for (size_t choice = 0; choice < choices.size(); ++choice) {
      if (!choices[choice].end) StartChoice(order, choice, choices[choice].tokens);
    }
  } catch (...) {
    order.task->Fail(ApiError::From(std::current_exception()));
  }
}

void Service::StartChoice(const Order& order, size_t choice, std::span<const DrawnToken> begun) {
  const std::shared_ptr<Task>& task = order.task;
  Generation generation = order.generation;
  generation.sampling.seed = task->seed();
  generation = ForChoice(choice, std::move(generation));
  generation.cancellation = &task->cancellation();
  // The connection has a parser of its own, which may be far behind.
  const auto parser = std::make_shared<ReplyParser>(tokenizer_, task->request()->chat);
  for (const DrawnToken& token : begun) {
    ResumeFrom({&token.id, 1}, generation);
    parser->Push(token.id);
  }
  generation.on_prompt_progress = [task](double share, std::string_view detail) {
    task->SetProgress(share, detail);
  };
  generation.on_token = [this, task, choice, parser](TokenId token, std::span<const float> logits) {
    DrawnToken drawn = DrawnToken::From(token, logits, task->request()->logprobs);
    parser->Push(token);
    const std::scoped_lock lock(mutex_);
    ++status_.generated_tokens;
    task->AddToken(choice, std::move(drawn));
    return !parser->stopped();
  };
  generation.on_end = [this, task, choice](const Outcome& outcome) {
    EndChoice(*task, choice, outcome);
  };
  engine_.Submit(std::move(generation));
}

void Service::EndChoice(Task& task, size_t choice, const Outcome& outcome) {
  const std::scoped_lock lock(mutex_);
  status_.engine = engine_.Stats();  // Whoever sees the end sees its counts too.
  if (choice == 0 && !outcome.tokens.empty()) {
    status_.prompt_tokens += task.prompt_tokens();
    status_.cached_tokens += std::min(outcome.cached_tokens, task.prompt_tokens());
    status_.first_token_s += outcome.first_token_s;
    ++status_.first_tokens;
  }
  if (outcome.error) {
    const ApiError error = ApiError::From(outcome.error);  // The client's, if an image is damaged.
    if (error.status >= 500) Notice(error.what());
    task.Fail(error);
  } else if (outcome.ending != Ending::kCancelled) {
    task.EndChoice(choice, {outcome.ending, outcome.cached_tokens});
  }
}

void Service::Tend() {
  const std::scoped_lock lock(mutex_);
  const bool do_others_wait = !abandoned_.empty() && CountUnfinished() > 0;
  for (const std::shared_ptr<Task>& task : abandoned_) task->StopIfNobodyCame(do_others_wait);
  if (since_snapshot_.seconds() < kSnapshotIntervalS) return;
  status_.engine = engine_.Stats();
  since_snapshot_ = {};
}

Health Service::CheckHealth() const {
  return JudgeService(engine_, engine_.DriveStats(), ListStalls());
}

ServiceStatus Service::Status() const {
  const std::scoped_lock lock(mutex_);
  ServiceStatus status = status_;
  status.uptime_s = uptime_.seconds();
  status.engine.drives = engine_.DriveStats();
  status.stalls = ListStalls();
  status.health = JudgeService(engine_, status.engine.drives, status.stalls);
  for (const std::shared_ptr<Task>& task : held_) {
    if (task->has_ended()) continue;
    ++(task->progress().stage == RequestProgress::Stage::kQueued ? status.queued : status.running);
  }
  return status;
}

}  // namespace deltafin
