#include "server/service.h"

#include <fmt/format.h>

#include <algorithm>
#include <chrono>
#include <utility>

#include "api/preparation.h"
#include "base/console.h"
#include "format/checkpoint/digest.h"
#include "io/watchdog/watchdog.h"
#include "server/request_sizes.h"

namespace deltafin::server {
namespace {

constexpr std::chrono::milliseconds kRetryCheckInterval(100);
// An idle server that has lost a rank should not go on looking healthy.
constexpr std::chrono::seconds kRankCheckInterval(1);

// Anthropic's SDK names an end user in a header.
std::string ScopeOf(const ClientRequest& posted, Client client,
                    const api::ApiRequest& api_request) {
  return api::PrefixScopeOf(client.name += posted.Header("anthropic-user-profile-id"), api_request);
}

}  // namespace

Service::Service(Engine& engine, const text::Tokenizer& tokenizer, ServiceOptions options)
    : engine_(engine),
      tokenizer_(tokenizer),
      options_(std::move(options)),
      reading_(options_.pool_bytes,
               [this] {
                 const std::scoped_lock lock(mutex_);
                 wake_.notify_all();
               }),
      tasks_(options_.pool_bytes, options_.clients),
      watcher_([this] { WatchAbandoned(); }) {}

Service::~Service() {
  Stop();
  watcher_.join();
}

void Service::Run() {
  const auto has_news = [&] {
    return !inbox_.empty() || reading_.is_asked() || stopping_.is_requested();
  };
  while (true) {
    std::unique_lock lock(mutex_);
    if (engine_.unfinished() == 0) {
      while (!wake_.wait_for(lock, kRankCheckInterval, has_news)) engine_.RequireRanks();
      if (inbox_.empty() && stopping_.is_requested()) return;
    }
    lock.unlock();
    reading_.LendIfAsked(engine_);
    lock.lock();
    std::deque<std::shared_ptr<Order>> orders = std::exchange(inbox_, {});
    lock.unlock();
    for (; !orders.empty(); orders.pop_front()) Start(orders.front());
    engine_.Step();
  }
}

// Abandoned work must stop on time even in a pass of several minutes, so this has its own thread.
void Service::WatchAbandoned() {
  std::unique_lock lock(mutex_);
  while (!wake_.wait_for(lock, kRetryCheckInterval, [&] { return stopping_.is_requested(); }))
    tasks_.StopOverdue();
}

void Service::Stop() {
  const std::scoped_lock lock(mutex_);
  stopping_.Request();
  reading_.Stop();
  for (const std::shared_ptr<Task>& task : tasks_.held()) {
    if (!task->has_ended()) task->Fail(Stopping());
  }
  wake_.notify_all();
}

Service::Ticket Service::Submit(const ClientRequest& posted, const Client& client,
                                const api::Api& api, Waker waker) {
  const Reading reading(posted, reading_, engine_.longest_context());
  api::ApiRequest api_request = reading.Parse(api.parse);
  api_request.model = api::NameInReply(options_.family, api_request.model);
  {
    const std::scoped_lock lock(mutex_);
    RequirePlace(client.number);
  }
  GenerateRequest request =
      api::Prepare(PreparationFor(reading, ScopeOf(posted, client, api_request)), api_request);
  request.max_new = std::min(request.max_new, options_.max_tokens.value_or(SIZE_MAX));
  try {
    engine_.Check(request);
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::kOutOfMemory) throw;
    throw api::ApiError(400, error.what(), "context_length_exceeded");
  }
  const bool is_repeatable = request.sampling.temperature == 0 || api_request.chat.options.seed;
  const size_t bytes = BytesToHold(api_request, request) + BytesOfSequence(api_request, request);
  std::string digest = posted.path + Sha256(posted.body) + request.prefix_scope;
  // OpenAI's and Anthropic's SDKs count their retries in this header.
  const std::string_view retries = posted.Header("x-stainless-retry-count");
  const bool is_retry = !retries.empty() && retries != "0";

  const std::scoped_lock lock(mutex_);
  RequirePlace(client.number);
  const std::shared_ptr<Task> earlier = tasks_.TakeAbandoned(digest);
  if (earlier && earlier->Attach(waker)) return TicketFor(earlier);
  tasks_.RequireMemory(client.number, bytes);
  request.requester = {client.number, ++requests_};
  const auto task =
      std::make_shared<Task>(std::make_shared<api::ApiRequest>(std::move(api_request)),
                             std::move(digest), request, stopping_, tasks_.pool());
  task->lease().Grow(bytes);
  if (earlier && (is_repeatable || is_retry)) task->TakeOver(*earlier);
  task->Attach(std::move(waker));
  inbox_.push_back(std::make_shared<Order>(Order{task, std::move(request)}));
  wake_.notify_all();
  return TicketFor(task);
}

// However full others have made the queue, each client can have one request.
void Service::RequirePlace(size_t client) const {
  if (stopping_.is_requested()) throw Stopping();
  // A drive that is merely missing fails the requests that need it, and holds up no other.
  if (std::ranges::any_of(engine_.Stats().drives, &io::DriveUse::is_awaited)) {
    throw api::ApiError(503,
                        "a drive does not answer, and no other has its weights; /status names it");
  }
  const size_t unfinished = tasks_.CountUnfinished();
  const bool has_one = std::ranges::any_of(tasks_.held(), [&](const auto& task) {
    return task->client() == client && !task->has_ended();
  });
  if (unfinished < engine_.parallel() + options_.queue || !has_one) return;
  throw Busy(fmt::format("the server is full, with {} requests; try again later, or raise --queue",
                         unfinished));
}

Preparation Service::PreparationFor(const Reading& reading, std::string prefix_scope) const {
  // Strict schemas and loose ones have a budget each.
  const size_t steps = std::min(reading.spare_bytes() / 2, text::grammar::WorkBudget::kMostSteps);
  return {.tokenizer = &tokenizer_,
          .images = engine_.images(),
          .defaults = options_.defaults,
          .prefix_scope = std::move(prefix_scope),
          .most_prompt_tokens = engine_.longest_context(),
          .most_schema_steps = steps,
          .make_room = [this, &reading](const PromptImage& image, size_t bytes) {
            engine_.RequireRoomFor(image);
            return reading.MakeRoom(bytes);
          }};
}

size_t Service::CountTokens(const ClientRequest& posted, const Client& client) {
  const Reading reading(posted, reading_, engine_.longest_context());
  api::ApiRequest api_request = reading.Parse(api::ParseCountRequest);
  const Preparation with = PreparationFor(reading, ScopeOf(posted, client, api_request));
  return CountPromptTokens(with, std::move(api_request.chat));
}

Service::Ticket Service::TicketFor(const std::shared_ptr<Task>& task) {
  tasks_.Hold(task);
  return {task.get(), [this, task](const Task* /*same*/) {
            const std::scoped_lock lock(mutex_);
            tasks_.Release(task);
            std::erase_if(inbox_, [&](const auto& order) { return order->task == task; });
          }};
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
    const size_t bytes = BytesOfSequence(*order.task->request(), order.request);
    const std::scoped_lock lock(mutex_);
    if (order.lanes == engine_.parallel() || !tasks_.TryChargeSequence(*order.task, bytes))
      return false;
    ++order.lanes;
  }
  ++order.busy_lanes;
  return true;
}

void Service::StartChoice(const std::shared_ptr<Order>& order, size_t choice,
                          std::span<const TokenId> begun) {
  Task& task = *order->task;  // The order keeps it alive, and `on_end` the order.
  GenerateRequest request = order->request;
  request.sampling.seed = task.seed();
  request = api::ForChoice(choice, std::move(request));
  request.cancellation = &task.cancellation();
  request.on_start = [&task](size_t cached_tokens) { task.SetCachedTokens(cached_tokens); };
  request.on_prefill_progress = [&task](double share, std::string_view detail) {
    task.SetProgress(share, detail);
  };
  SubmitReply(
      engine_, &tokenizer_, task.request()->chat, std::move(request),
      {.on_step = [this, &task, choice](const ReplyStep& step) { AddToken(task, choice, step); },
       .on_end = [this, order, choice](const ReplyResult& end) { EndChoice(order, choice, end); }},
      begun);
}

// Only the token is kept. The connection, which may be far behind, parses it at its own pace.
void Service::AddToken(Task& task, size_t choice, const ReplyStep& step) {
  auto token = api::DrawnToken::From(step.token, step.logits, task.request()->logprobs);
  const size_t bytes = BytesOfToken(token, tokenizer_);
  const std::scoped_lock lock(mutex_);
  ++status_.generated_tokens;
  task.AddToken(choice, std::move(token));
  if (tasks_.ChargeToken(task, bytes) || step.stops) return;
  throw Error(ErrorKind::kOutOfMemory,
              "the reply fills its part of the server's memory; --max-request-bytes raises that");
}

void Service::EndChoice(const std::shared_ptr<Order>& order, size_t choice,
                        const GenerateResult& result) {
  Task& task = *order->task;
  const std::scoped_lock lock(mutex_);
  if (choice == 0 && !result.tokens.empty()) {
    status_.prompt_tokens += task.prompt_tokens();
    status_.cached_tokens += task.cached_tokens();
    status_.first_token_s += result.first_token_s;
    ++status_.first_tokens;
  }
  if (KindOfError(result.error) == ErrorKind::kDevice) has_gpu_failed_ = true;
  if (result.error) {
    const api::ApiError error = api::ApiError::From(result.error);
    if (error.status >= 500) Notice(error.what());  // A damaged image is the client's fault.
    task.Fail(error);
  } else if (result.ending != Ending::kCancelled) {
    task.EndChoice(choice, result.ending);
    --order->busy_lanes;
    if (order->next_choice < task.request()->chat.options.answers) inbox_.push_back(order);
  }
}

ServiceStatus Service::Status() const {
  const std::scoped_lock lock(mutex_);
  ServiceStatus status = status_;
  status.family = options_.family;
  status.uptime_s = uptime_.seconds();
  status.context = engine_.longest_context();
  status.parallel = engine_.parallel();
  status.engine = engine_.Stats();
  status.stalls = io::ListStalls();
  // A stall other than the reader's may be of no request's concern, such as saving a prefix.
  status.health = std::max(io::JudgeHealth(status.engine.drives),
                           status.stalls.empty() ? io::Health::kOk : io::Health::kDegraded);
  if (engine_.HasModelChanged() || has_gpu_failed_) status.health = io::Health::kUnavailable;
  for (const std::shared_ptr<Task>& task : tasks_.held()) {
    if (task->has_ended()) continue;
    ++(task->progress().stage == api::RequestProgress::Stage::kQueued ? status.queued
                                                                      : status.running);
  }
  return status;
}

}  // namespace deltafin::server
