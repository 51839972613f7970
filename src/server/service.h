#pragma once

#include <condition_variable>
#include <deque>
#include <list>
#include <memory>
#include <mutex>

#include "api/preparation.h"
#include "engine/engine.h"
#include "server/http/guard.h"
#include "server/task.h"

namespace deltafin::server {

struct ServiceOptions {
  size_t queue = 64;                 // Requests that may wait, beyond those that share a pass.
  std::optional<size_t> max_tokens;  // For any reply.
  RequestDefaults defaults;
  size_t clients = 1;  // One for each API key.
  // Parts of the RAM budget: for the requests that are being read, and for those that are held.
  size_t reading_bytes = 0;
  size_t holding_bytes = 0;
};

// Who has sent a request, and how much memory its reading has to spare.
struct Intake {
  Client client;
  size_t spare_bytes = 0;
  bool has_borrowed = false;
};

struct ServiceStatus {
  EngineStats engine;
  io::Health health = io::Health::kOk;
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
  Service(Engine& engine, const text::Tokenizer& tokenizer, ServiceOptions options);

  // Runs the engine on the calling thread, until Stop() has ended all work.
  void Run();
  void Stop();

  // Throws for a request that cannot be run, or not now. Work whose client has gone is taken up by
  // a request of the same digest, unless that may want another sample: `is_retry` says that it does
  // not.
  Ticket Submit(api::ApiRequest request, const Intake& intake, std::string digest, bool is_retry,
                Waker waker);

  size_t CountTokens(api::ApiRequest request, const Intake& intake);
  // For a reading that its pool cannot hold: takes that much from the engine's cache, and holds the
  // engine still until the result is dropped. It waits for the pass under way, and throws an
  // ApiError if the budget lacks the room. A thread may hold only one.
  std::shared_ptr<void> Borrow(size_t bytes);
  BytePool& reading_pool() { return reading_; }
  size_t context() const { return engine_.longest_context(); }
  ServiceStatus Status() const;
  io::Health CheckHealth() const;
  const text::Tokenizer& tokenizer() const { return tokenizer_; }

 private:
  // A task's choices go to the engine a few at a time, each in a lane of its own, since each job
  // holds a copy of the prompt. One that ends leaves its lane to the next.
  struct Order {
    std::shared_ptr<Task> task;
    GenerateRequest generate_request;
    size_t next_choice = 0;
    size_t lanes = 1;
    size_t busy_lanes = 0;
  };

  enum class Loan { kNone, kAskedFor, kGranted, kNotNow, kNever };

  void Lend(std::unique_lock<std::mutex>& lock);
  api::Preparation PreparationFor(const Intake& intake);
  GenerateRequest PrepareAndCheck(api::ApiRequest& request, const Intake& intake);
  size_t CountUnfinished() const;
  void RequirePlace(size_t client) const;
  void RequireMemory(size_t client, size_t bytes);
  void ForgetOldestAbandoned();
  Ticket TicketFor(const std::shared_ptr<Task>& task);
  void Release(const std::shared_ptr<Task>& task);
  void Start(const std::shared_ptr<Order>& order);
  bool TakeLane(Order& order);
  void StartChoice(const std::shared_ptr<Order>& order, size_t choice,
                   std::span<const TokenId> begun);
  bool AddToken(Task& task, size_t choice, api::DrawnToken token);
  void EndChoice(const std::shared_ptr<Order>& order, size_t choice, const GenerateResult& result);
  void Tend();

  Engine& engine_;
  const text::Tokenizer& tokenizer_;
  const ServiceOptions options_;
  const size_t parallel_;
  const Stopwatch uptime_;
  Cancellation stopping_;
  Stopwatch since_snapshot_;
  BytePool reading_, holding_;

  mutable std::mutex mutex_;
  std::condition_variable wake_;
  std::deque<std::shared_ptr<Order>> inbox_;
  uint64_t requests_ = 0;
  Loan loan_ = Loan::kNone;
  size_t loan_bytes_ = 0;
  std::list<std::shared_ptr<Task>> held_;       // By a client.
  std::list<std::shared_ptr<Task>> abandoned_;  // The latest few, for a retry.
  ServiceStatus status_;
};

}  // namespace deltafin::server
