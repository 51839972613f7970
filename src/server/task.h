#pragma once

#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "api/answer.h"
#include "base/stopwatch.h"
#include "server/byte_pool.h"
#include "server/http/http.h"

namespace deltafin::server {

inline api::ApiError Busy(const std::string& message) {
  return {429, message, "rate_limit_exceeded"};
}
inline api::ApiError Stopping() { return {503, "the server is stopping"}; }

// One API request's tokens, between the engine's thread, which appends them, and a connection,
// which reads them at its own pace. Thread-safe, except where noted.
class Task {
 public:
  // The task's memory counts in `pool`, which must outlive it.
  Task(std::shared_ptr<const api::ApiRequest> request, std::string digest,
       const GenerateRequest& generate_request, const Cancellation& stopping, BytePool& pool);
  // Takes over the seed and the tokens of a stopped task of the same request.
  void TakeOver(const Task& earlier);

  const std::shared_ptr<const api::ApiRequest>& request() const { return request_; }
  const std::string& digest() const { return digest_; }  // Equal for equal requests.
  size_t prompt_tokens() const { return prompt_tokens_; }
  size_t client() const { return client_; }
  uint64_t seed() const { return seed_; }
  const Cancellation& cancellation() const { return cancellation_; }

  // The service's lock guards the lease and reply_bytes.
  BytePool::Lease& lease() { return lease_; }
  size_t& reply_bytes() { return reply_bytes_; }  // The part of the lease that its tokens take.

  // Only the first call has an effect.
  void SetCachedTokens(size_t tokens);
  void SetProgress(double share, std::string_view detail);
  void AddToken(size_t choice, api::DrawnToken token);
  void EndChoice(size_t choice, Ending ending);
  void Fail(const api::ApiError& error);

  // Call when a client begins to read. False if the work has been stopped, or another reads it.
  bool Attach(Waker waker);
  // Call when the client has gone. The work stops, unless a retry is likely and worth waiting for.
  void Detach();
  void StopIfNobodyCame(bool do_others_wait);

  // Gives `answer` the tokens that it lacks, and then throws the ApiError if the work has failed.
  void Update(api::Answer& answer) const;
  // The tokens to resume a choice from, or nothing if the choice has ended.
  std::optional<std::vector<TokenId>> BegunTokens(size_t choice) const;
  size_t cached_tokens() const;
  api::RequestProgress progress() const;
  bool has_ended() const;

 private:
  struct Choice {
    std::vector<api::DrawnToken> tokens;
    std::optional<Ending> ending;
  };

  const std::shared_ptr<const api::ApiRequest> request_;
  const std::string digest_;
  const size_t prompt_tokens_;
  const size_t client_;
  uint64_t seed_;
  const Stopwatch age_;
  Cancellation cancellation_;
  BytePool::Lease lease_;
  size_t reply_bytes_ = 0;

  mutable std::mutex mutex_;
  std::vector<Choice> choices_;
  std::optional<size_t> cached_tokens_;
  api::RequestProgress progress_;
  std::optional<api::ApiError> error_;
  Waker waker_;               // Set while a client reads.
  double left_at_age_s_ = 0;  // When the last client left.
};

}  // namespace deltafin::server
