#include "server/answering.h"

#include <fmt/format.h>

#include <future>
#include <random>
#include <variant>

#include "api/reply_text.h"
#include "base/sizes.h"
#include "io/watchdog/watchdog.h"

namespace deltafin::server {
namespace {

// Just under the connection's tick, so that each tick sends a keep-alive.
constexpr double kKeepAliveS = 0.9;
// An unstreamed reply holds its status back for this long. Then blanks go ahead of its JSON.
constexpr double kSilenceOfWholeReplyS = 5;
constexpr int kClientLeft = 499;
constexpr size_t kScoreBytesAtOnce = 32 * kKiB;

std::string MakeId() {
  std::random_device random;
  return fmt::format("{:08x}{:08x}", random(), random());
}

// The result of work on another thread, which is skipped if nobody waits for it any more.
template <typename Result>
class Later {
 public:
  Later(WorkQueue& queue, Waker waker, std::function<Result()> work) {
    queue.Post([weak = std::weak_ptr(promise_), waker = std::move(waker), work = std::move(work)] {
      const auto promise = weak.lock();
      if (!promise) return;
      try {
        promise->set_value(work());
      } catch (...) {
        promise->set_value(api::ApiError::From(std::current_exception()));
      }
      waker();
    });
  }

  // Returns the result once, when it is ready. Throws the work's failure as an ApiError.
  std::optional<Result> Take() {
    if (future_.wait_for(std::chrono::seconds(0)) != std::future_status::ready) return std::nullopt;
    Value value = future_.get();
    if (const auto* error = std::get_if<api::ApiError>(&value)) throw api::ApiError(*error);
    return std::get<Result>(std::move(value));
  }

 private:
  using Value = std::variant<Result, api::ApiError>;
  std::shared_ptr<std::promise<Value>> promise_ = std::make_shared<std::promise<Value>>();
  std::future<Value> future_ = promise_->get_future();
};

class AnswerResponder final : public Responder {
 public:
  AnswerResponder(Exchange exchange, const text::Tokenizer& tokenizer,
                  Later<Service::Ticket> submitted)
      : exchange_(std::move(exchange)), tokenizer_(tokenizer), submitted_(std::move(submitted)) {}
  AnswerResponder(const AnswerResponder&) = delete;
  AnswerResponder& operator=(const AnswerResponder&) = delete;
  ~AnswerResponder() override {
    if (!is_logged_) exchange_.Log(kClientLeft, Describe());
  }

  HttpOutput Poll() override {
    HttpOutput output;
    try {
      if (!answer_ && !Begin()) return {};
      if (text_->empty()) Write();
      output.bytes = text_->Take(kScoreBytesAtOnce);
      output.is_last = is_written_ && text_->empty();
    } catch (const api::ApiError& error) {
      return Fail(error);
    }
    if (!output.bytes.empty()) since_output_ = {};
    if (!output.bytes.empty() && !std::exchange(has_sent_head_, true))
      output.head = exchange_.Head(stream_ ? "text/event-stream; charset=utf-8" : kJsonType);
    is_logged_ = output.is_last;
    if (is_logged_) exchange_.Log(failure_status_.value_or(200), Describe());
    return output;
  }

 private:
  bool Begin() {
    ticket_ = submitted_.Take().value_or(nullptr);
    if (!ticket_) return false;
    answer_ = std::make_unique<api::Answer>(MakeId(), ticket_->request(), tokenizer_,
                                            ticket_->prompt_tokens());
    text_ = std::make_unique<api::ReplyText>(*answer_);
    if (ticket_->request()->streams) stream_ = exchange_.api().stream(*answer_);
    for (const auto& [name, value] : ticket_->request()->headers) exchange_.AddHeader(name, value);
    return true;
  }

  // Called only when all earlier text has been sent, so that a slow reader piles nothing up.
  void Write() {
    try {
      ticket_->Update(*answer_);
    } catch (const api::ApiError& error) {
      if (!stream_ || !has_sent_head_) throw;
      failure_status_ = error.status;
      text_->Append(stream_->CatchUp());
      text_->Append(stream_->Fail(error));
      is_written_ = true;
      return;
    }
    is_written_ = answer_->has_ended();
    text_->Append(stream_ ? NextEvents() : NextOfWhole());
  }

  std::string NextEvents() {
    std::string events = stream_->CatchUp();
    if (!events.empty() || since_output_.seconds() < kKeepAliveS) return events;
    api::RequestProgress progress = ticket_->progress();
    if (const std::vector<std::string> stalls = io::ListStalls(); !stalls.empty())
      progress.detail = "waiting " + stalls.front();
    return stream_->KeepAlive(progress);
  }

  std::string NextOfWhole() const {
    if (answer_->has_ended()) return exchange_.api().format(*answer_);
    const double silence_s = has_sent_head_ ? kKeepAliveS : kSilenceOfWholeReplyS;
    return since_output_.seconds() >= silence_s ? "\n" : "";
  }

  // Reports an error. A stream that has begun reports its own in Write, as an event.
  HttpOutput Fail(const api::ApiError& error) {
    is_logged_ = true;
    if (!has_sent_head_) return exchange_.Refusal(error);
    exchange_.Log(error.status, Describe());
    return {.bytes = exchange_.api().format_error(error), .is_last = true, .is_cut_short = true};
  }

  std::string Describe() const {
    if (!answer_) return "";
    const std::optional<text::FinishReason> reason = answer_->choices().front().finish_reason;
    return fmt::format("prompt {} ({} cached), reply {}, {}", answer_->prompt_tokens(),
                       ticket_->cached_tokens(), answer_->reply_tokens(),
                       reason ? text::FinishReasonName(*reason) : "unfinished");
  }

  Exchange exchange_;
  const text::Tokenizer& tokenizer_;
  Later<Service::Ticket> submitted_;
  Service::Ticket ticket_;
  std::unique_ptr<api::Answer> answer_;
  std::unique_ptr<api::ReplyText> text_;
  std::unique_ptr<api::EventStream> stream_;
  Stopwatch since_output_;
  bool has_sent_head_ = false;
  bool is_written_ = false;  // All is in text_, though some may be unsent.
  std::optional<int> failure_status_;
  bool is_logged_ = false;
};

class CountResponder final : public Responder {
 public:
  CountResponder(Exchange exchange, Later<size_t> count)
      : exchange_(std::move(exchange)), count_(std::move(count)) {}

  HttpOutput Poll() override {
    try {
      const std::optional<size_t> count = count_.Take();
      if (!count) return {};
      exchange_.Log(200);
      return exchange_.Whole(kJsonType, fmt::format(R"({{"input_tokens":{}}})", *count));
    } catch (const api::ApiError& error) {
      return exchange_.Refusal(error);
    }
  }

 private:
  Exchange exchange_;
  Later<size_t> count_;
};

}  // namespace

std::unique_ptr<Responder> AnswerPost(Exchange exchange, ClientRequest request,
                                      const Client& client, const Waker& waker, Service& service,
                                      WorkQueue& readers) {
  if (request.path == kCountPath) {
    Later<size_t> count(readers, waker, [&service, posted = std::move(request), client] {
      return service.CountTokens(posted, client);
    });
    return std::make_unique<CountResponder>(std::move(exchange), std::move(count));
  }
  Later<Service::Ticket> ticket(
      readers, waker,
      [&service, &api = exchange.api(), posted = std::move(request), client, waker] {
        return service.Submit(posted, client, api, waker);
      });
  return std::make_unique<AnswerResponder>(std::move(exchange), service.tokenizer(),
                                           std::move(ticket));
}

}  // namespace deltafin::server
