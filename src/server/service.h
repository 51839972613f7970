#pragma once

#include <condition_variable>
#include <deque>
#include <list>
#include <memory>
#include <mutex>

#include "engine/engine.h"
#include "server/task.h"

namespace deltafin {

struct ServiceOptions {
  size_t queue = 64;                 // Requests that may wait, beyond those that share a pass.
  std::optional<size_t> max_tokens;  // For any reply.
  size_t image_bytes = SIZE_MAX;     // For the files of all unfinished requests together.
  RequestOptions defaults;           // For what a request leaves out.
};

struct ServiceStatus {
  EngineStats engine;
  Health health = Health::kOk;
  std::vector<std::string> stalls;
  double uptime_s = 0;
  size_t context = 0;
  size_t parallel = 0;
  size_t running = 0;
  size_t queued = 0;
  uint64_t prompt_tokens = 0;  // Of the prompts that have been read.
  uint64_t cached_tokens = 0;
  uint64_t generated_tokens = 0;
  uint64_t first_tokens = 0;
  double first_token_s = 0;  // Their sum.
};

// Feeds one engine with the requests of many threads.
class Service {
 public:
  // A client's hold on a task. Dropping it tells the service that the client has gone.
  using Ticket = std::shared_ptr<const Task>;

  // The engine and the tokenizer must outlive it, and it must outlive its tickets.
  Service(Engine& engine, const Tokenizer& tokenizer, ServiceOptions options);

  // Runs the engine on the calling thread, until Stop() has ended all work.
  void Run();
  void Stop();

  // Throws for a request that cannot be run, or not now. Work whose client has gone is taken up by
  // a request of the same digest, unless that may want another sample: `is_retry` says that it does
  // not.
  Ticket Submit(ApiRequest request, std::string digest, bool is_retry, Waker waker);

  size_t CountTokens(const ChatRequest& chat) const;
  ServiceStatus Status() const;
  Health CheckHealth() const;
  const Tokenizer& tokenizer() const { return tokenizer_; }

 private:
  struct Order {
    std::shared_ptr<Task> task;
    Generation generation;
  };

  size_t CountUnfinished() const;
  void RequireRoom(size_t image_bytes) const;
  Generation Prepare(ApiRequest& request) const;
  Ticket TicketFor(const std::shared_ptr<Task>& task);
  void Release(const std::shared_ptr<Task>& task);
  void Start(const Order& order);
  void StartChoice(const Order& order, size_t choice, std::span<const DrawnToken> begun);
  void EndChoice(Task& task, size_t choice, const Outcome& outcome);
  void Tend();

  Engine& engine_;
  const Tokenizer& tokenizer_;
  const ServiceOptions options_;
  const size_t parallel_;
  const Stopwatch uptime_;
  Cancellation stopping_;
  Stopwatch since_snapshot_;

  mutable std::mutex mutex_;
  std::condition_variable wake_;
  std::deque<Order> inbox_;
  std::list<std::shared_ptr<Task>> held_;       // By a client.
  std::list<std::shared_ptr<Task>> abandoned_;  // The latest few, for a retry.
  ServiceStatus status_;
};

}  // namespace deltafin
