#include "server/service.h"

#include <fmt/format.h>

#include <algorithm>
#include <chrono>

#include "base/console.h"
#include "base/sizes.h"
#include "base/system/machine.h"
#include "io/watchdog/watchdog.h"
#include "server/request_sizes.h"

namespace deltafin::server {
namespace {

constexpr size_t kMostAbandoned = 8;
constexpr double kSnapshotIntervalS = 0.2;
// An idle server that has lost a rank should not go on looking healthy.
constexpr std::chrono::seconds kRankCheckInterval(1);

// Of the memory for held requests: how much may be in use when another is let in, and when one gets
// a further lane; the most for one of several clients; and the most for one request's tokens.
constexpr double kShareToAdmit = 0.75;
constexpr double kShareToAddLane = 0.25;
constexpr double kShareOfClient = 0.5;
constexpr double kShareOfReply = 0.5;
// Beyond this, only replies that have less than their part of the rest go on.
constexpr double kShareToGrowFreely = 0.875;

api::ApiError Busy(const std::string& message) { return {429, message, "rate_limit_exceeded"}; }
api::ApiError Stopping() { return {503, "the server is stopping"}; }

// A stall other than the reader's may be of no request's concern, such as saving a prefix.
io::Health JudgeService(const Engine& engine, std::span<const io::DriveUse> drives,
                        std::span<const std::string> stalls) {
  if (engine.HasModelChanged()) return io::Health::kUnavailable;
  return std::max(io::JudgeHealth(drives),
                  stalls.empty() ? io::Health::kOk : io::Health::kDegraded);
}

}  // namespace

Service::Service(Engine& engine, const text::Tokenizer& tokenizer, ServiceOptions options)
    : engine_(engine),
      tokenizer_(tokenizer),
      options_(std::move(options)),
      parallel_(engine.parallel()),
      reading_(options_.reading_bytes),
      holding_(options_.holding_bytes),
      status_{
          .engine = engine.Stats(), .context = engine.longest_context(), .parallel = parallel_} {}

void Service::Run() {
  while (true) {
    std::deque<std::shared_ptr<Order>> orders;
    {
      std::unique_lock lock(mutex_);
      if (engine_.unfinished() == 0) {
        const auto has_news = [&] {
          return !inbox_.empty() || loan_ == Loan::kAskedFor || stopping_.is_requested();
        };
        while (!wake_.wait_for(lock, kRankCheckInterval, has_news)) engine_.RequireRanks();
        if (inbox_.empty() && stopping_.is_requested()) return;
      }
      if (loan_ == Loan::kAskedFor) Lend(lock);
      orders.swap(inbox_);
    }
    for (; !orders.empty(); orders.pop_front()) Start(orders.front());
    engine_.Step([this] { Tend(); });
    EngineStats stats = engine_.Stats();
    const std::scoped_lock lock(mutex_);
    status_.engine = std::move(stats);
  }
}

std::shared_ptr<void> Service::Borrow(size_t bytes) {
  std::unique_lock lock(mutex_);
  wake_.wait(lock, [&] { return loan_ == Loan::kNone; });
  loan_ = Loan::kAskedFor;
  loan_bytes_ = bytes;
  wake_.notify_all();
  wake_.wait(lock, [&] { return loan_ != Loan::kAskedFor || stopping_.is_requested(); });
  if (loan_ == Loan::kGranted) {
    return {this, [](Service* service) {
              const std::scoped_lock returning(service->mutex_);
              service->loan_ = Loan::kNone;
              service->wake_.notify_all();
            }};
  }
  const Loan answer = std::exchange(loan_, Loan::kNone);
  wake_.notify_all();
  if (answer == Loan::kAskedFor) throw Stopping();
  const std::string lack =
      fmt::format("reading the request needs {} more memory than --ram leaves", FormatBytes(bytes));
  if (answer == Loan::kNotNow) throw Busy(lack + " now; send fewer values, or try again later");
  throw api::ApiError(413, lack + "; send fewer values");
}

// No pass runs meanwhile, since one that found the memory gone would cut its replies short.
void Service::Lend(std::unique_lock<std::mutex>& lock) {
  const size_t bytes = loan_bytes_;
  lock.unlock();
  Loan answer = Loan::kGranted;
  try {
    engine_.SetAside(bytes, "reading a request");
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::kOutOfMemory) throw;
    answer = engine_.unfinished() > 0 ? Loan::kNotNow : Loan::kNever;
  }
  lock.lock();
  if (loan_ == Loan::kAskedFor) loan_ = answer;
  wake_.notify_all();
  wake_.wait(lock, [&] { return loan_ != Loan::kGranted; });
  if (answer == Loan::kGranted) engine_.SetAside(0, "nothing");
}

void Service::Stop() {
  const std::scoped_lock lock(mutex_);
  stopping_.Request();
  for (const std::shared_ptr<Task>& task : held_) {
    if (!task->has_ended()) task->Fail(Stopping());
  }
  wake_.notify_all();
}

Service::Ticket Service::Submit(api::ApiRequest request, const Intake& intake, std::string digest,
                                bool is_retry, Waker waker) {
  const size_t client = intake.client.number;
  {
    const std::scoped_lock lock(mutex_);
    RequirePlace(client);
  }
  GenerateRequest generate_request = PrepareAndCheck(request, intake);
  const bool is_repeatable =
      generate_request.sampling.temperature == 0 || request.chat.options.seed;
  const size_t bytes =
      BytesToHold(request, generate_request) + BytesOfJob(request, generate_request);
  digest += generate_request.prefix_scope;

  const std::scoped_lock lock(mutex_);
  RequirePlace(client);
  std::shared_ptr<Task> earlier;
  if (const auto same = std::ranges::find(abandoned_, digest, &Task::digest);
      same != abandoned_.end()) {
    earlier = *same;
    abandoned_.erase(same);
    if (earlier->Attach(waker)) return TicketFor(earlier);
  }
  RequireMemory(client, bytes);
  generate_request.requester = {client, ++requests_};
  const auto task =
      std::make_shared<Task>(std::make_shared<api::ApiRequest>(std::move(request)),
                             std::move(digest), generate_request, stopping_, holding_);
  task->lease().Grow(bytes);
  if (earlier && (is_repeatable || is_retry)) task->TakeOver(*earlier);
  task->Attach(std::move(waker));
  const auto order = std::make_shared<Order>();
  order->task = task;
  order->generate_request = std::move(generate_request);
  inbox_.push_back(order);
  wake_.notify_all();
  return TicketFor(task);
}

size_t Service::CountUnfinished() const {
  return std::ranges::count_if(held_, [](const auto& task) { return !task->has_ended(); });
}

// However full others have made the queue, each client can have one request.
void Service::RequirePlace(size_t client) const {
  if (stopping_.is_requested()) throw Stopping();
  // A drive that is merely missing fails the requests that need it, and holds up no other.
  if (std::ranges::any_of(engine_.DriveStats(), &io::DriveUse::is_awaited)) {
    throw api::ApiError(503,
                        "a drive does not answer, and no other has its weights; /status names it");
  }
  const size_t unfinished = CountUnfinished();
  const bool has_one = std::ranges::any_of(
      held_, [&](const auto& task) { return task->client() == client && !task->has_ended(); });
  if (unfinished < parallel_ + options_.queue || !has_one) return;
  throw Busy(fmt::format("the server is full, with {} requests; try again later, or raise --queue",
                         unfinished));
}

void Service::RequireMemory(size_t client, size_t bytes) {
  const double room = kShareToAdmit * holding_.capacity();
  if (bytes > room) {
    throw api::ApiError(
        413, fmt::format("the request needs {} while it waits, and the server has {} for "
                         "that; send less, or raise --max-request-bytes",
                         FormatBytes(bytes), FormatBytes(room)));
  }
  while (holding_.used() + bytes > room && !abandoned_.empty()) ForgetOldestAbandoned();
  size_t own_bytes = 0;
  for (const std::shared_ptr<Task>& task : held_)
    own_bytes += task->client() == client ? task->lease().bytes() : 0;
  const bool has_its_share = options_.clients > 1 && own_bytes > 0 &&
                             own_bytes + bytes > kShareOfClient * holding_.capacity();
  if (holding_.used() + bytes <= room && !has_its_share) return;
  // What lies between these two shares is kept, in equal parts, for clients that hold nothing.
  const double kept = (kShareToGrowFreely - kShareToAdmit) * holding_.capacity() / options_.clients;
  if (own_bytes == 0 && bytes <= kept && holding_.used() + bytes <= holding_.capacity()) return;
  throw Busy(
      "the server holds as many prompts, images and replies as it has room for; try again later, "
      "or raise --max-request-bytes");
}

void Service::ForgetOldestAbandoned() {
  abandoned_.back()->Fail({503, "nobody waits for it"});
  abandoned_.pop_back();
}

api::Preparation Service::PreparationFor(const Intake& intake) {
  // Strict schemas and loose ones have a budget each.
  const size_t steps = std::min(intake.spare_bytes / 2, text::grammar::WorkBudget::kMostSteps);
  const auto make_room = [this, &intake](const PromptImage& image,
                                         size_t bytes) -> ImageIntake::Room {
    engine_.RequireRoomFor(image);
    if (bytes <= intake.spare_bytes) return nullptr;
    if (intake.has_borrowed) return std::nullopt;
    try {
      // The heap must shrink before the engine takes its memory back.
      return std::shared_ptr<void>(nullptr, [loan = Borrow(bytes - intake.spare_bytes)](
                                                void* /*none*/) { ReturnFreedMemory(); });
    } catch (const api::ApiError&) {
      return std::nullopt;
    }
  };
  return {tokenizer_,         engine_.images(),   options_.defaults,
          intake.client.name, {context(), steps}, make_room};
}

GenerateRequest Service::PrepareAndCheck(api::ApiRequest& request, const Intake& intake) {
  GenerateRequest generate_request = api::Prepare(PreparationFor(intake), request);
  generate_request.max_new =
      std::min(generate_request.max_new, options_.max_tokens.value_or(SIZE_MAX));
  try {
    engine_.Check(generate_request);
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::kOutOfMemory) throw;
    throw api::ApiError(400, error.what(), "context_length_exceeded");
  }
  return generate_request;
}

size_t Service::CountTokens(api::ApiRequest request, const Intake& intake) {
  return api::CountPromptTokens(PreparationFor(intake), std::move(request));
}

Service::Ticket Service::TicketFor(const std::shared_ptr<Task>& task) {
  held_.push_back(task);
  return {task.get(), [this, task](const Task* /*same*/) { Release(task); }};
}

void Service::Release(const std::shared_ptr<Task>& task) {
  const std::scoped_lock lock(mutex_);
  held_.remove(task);
  task->Detach();
  std::erase_if(inbox_, [&](const auto& order) { return order->task == task; });
  if (task->has_ended() || task->progress().stage == api::RequestProgress::Stage::kQueued) return;
  abandoned_.push_front(task);
  if (abandoned_.size() > kMostAbandoned) ForgetOldestAbandoned();
}

void Service::Start(const std::shared_ptr<Order>& order) {
  Task& task = *order->task;
  try {
    for (; order->next_choice < task.request()->chat.options.answers; ++order->next_choice) {
      const std::optional<std::vector<TokenId>> begun = task.BegunTokens(order->next_choice);
      if (!begun) continue;
      if (task.cancellation().is_requested() || !TakeLane(*order)) return;
      StartChoice(order, order->next_choice, *begun);
    }
  } catch (...) {
    task.Fail(api::ApiError::From(std::current_exception()));
  }
}

bool Service::TakeLane(Order& order) {
  if (order.busy_lanes == order.lanes) {
    const size_t bytes = BytesOfJob(*order.task->request(), order.generate_request);
    const std::scoped_lock lock(mutex_);
    if (order.lanes == parallel_ || holding_.used() + bytes > kShareToAddLane * holding_.capacity())
      return false;
    order.task->lease().Grow(bytes);
    ++order.lanes;
  }
  ++order.busy_lanes;
  return true;
}

void Service::StartChoice(const std::shared_ptr<Order>& order, size_t choice,
                          std::span<const TokenId> begun) {
  Task& task = *order->task;  // The order keeps it alive, and `on_end` the order.
  GenerateRequest generate_request = order->generate_request;
  generate_request.sampling.seed = task.seed();
  generate_request = api::ForChoice(choice, std::move(generate_request));
  generate_request.cancellation = &task.cancellation();
  // The connection has a parser of its own, which may be far behind.
  const auto parser = std::make_shared<text::ReplyParser>(tokenizer_, task.request()->chat);
  ResumeFrom(begun, generate_request);
  for (const TokenId token : begun) parser->Push(token);
  generate_request.on_start = [&task](size_t cached_tokens) {
    task.SetCachedTokens(cached_tokens);
  };
  generate_request.on_prompt_progress = [&task](double share, std::string_view detail) {
    task.SetProgress(share, detail);
  };
  generate_request.on_token = [this, &task, choice, parser](TokenId token,
                                                            std::span<const float> logits) {
    parser->Push(token);
    const bool has_room =
        AddToken(task, choice, api::DrawnToken::From(token, logits, task.request()->logprobs));
    if (!has_room && !parser->stopped()) {
      throw Error(
          ErrorKind::kOutOfMemory,
          "the reply fills its part of the server's memory; --max-request-bytes raises that");
    }
    return !parser->stopped();
  };
  generate_request.on_end = [this, order, choice](const GenerateResult& result) {
    EndChoice(order, choice, result);
  };
  engine_.Submit(std::move(generate_request));
}

// Returns whether there is memory for the reply to go on.
bool Service::AddToken(Task& task, size_t choice, api::DrawnToken token) {
  const size_t bytes = BytesOfToken(token, tokenizer_);
  const std::scoped_lock lock(mutex_);
  ++status_.generated_tokens;
  task.AddToken(choice, std::move(token));
  task.lease().Grow(bytes);
  task.reply_bytes() += bytes;
  const double room = holding_.capacity();
  while (holding_.used() > kShareToGrowFreely * room && !abandoned_.empty())
    ForgetOldestAbandoned();
  const double own_part = (1 - kShareToGrowFreely) * room / std::max<size_t>(held_.size(), 1);
  const double most_in_use = task.reply_bytes() < own_part ? room : kShareToGrowFreely * room;
  return holding_.used() <= most_in_use && task.reply_bytes() <= kShareOfReply * room;
}

void Service::EndChoice(const std::shared_ptr<Order>& order, size_t choice,
                        const GenerateResult& result) {
  Task& task = *order->task;
  const std::scoped_lock lock(mutex_);
  status_.engine = engine_.Stats();  // Whoever sees the end sees its counts too.
  if (choice == 0 && !result.tokens.empty()) {
    status_.prompt_tokens += task.prompt_tokens();
    status_.cached_tokens += task.cached_tokens();
    status_.first_token_s += result.first_token_s;
    ++status_.first_tokens;
  }
  if (result.error) {
    const api::ApiError error =
        api::ApiError::From(result.error);  // The client's, if an image is damaged.
    if (error.status >= 500) Notice(error.what());
    task.Fail(error);
  } else if (result.ending != Ending::kCancelled) {
    task.EndChoice(choice, result.ending);
    --order->busy_lanes;
    if (order->next_choice < task.request()->chat.options.answers) inbox_.push_back(order);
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

io::Health Service::CheckHealth() const {
  return JudgeService(engine_, engine_.DriveStats(), io::ListStalls());
}

ServiceStatus Service::Status() const {
  const std::scoped_lock lock(mutex_);
  ServiceStatus status = status_;
  status.uptime_s = uptime_.seconds();
  status.engine.drives = engine_.DriveStats();
  status.stalls = io::ListStalls();
  status.health = JudgeService(engine_, status.engine.drives, status.stalls);
  for (const std::shared_ptr<Task>& task : held_) {
    if (task->has_ended()) continue;
    ++(task->progress().stage == api::RequestProgress::Stage::kQueued ? status.queued
                                                                      : status.running);
  }
  return status;
}

}  // namespace deltafin::server
