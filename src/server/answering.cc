#include "server/answering.h"

#include <fmt/format.h>

#include <future>
#include <random>
#include <variant>

#include "api/anthropic_request.h"
#include "format/digest.h"
#include "io/watchdog.h"
#include "text/json_reader.h"
#include "text/text_file.h"

namespace deltafin {
namespace {

// Just under the connection's tick, so that each tick sends one.
constexpr double kKeepAliveS = 0.9;
// A whole reply keeps its status open for this long. Then blanks go ahead of its JSON.
constexpr double kSilenceOfWholeReplyS = 5;
constexpr int kClientLeft = 499;

std::string MakeId() {
  std::random_device random;
  return fmt::format("{:08x}{:08x}", random(), random());
}

JsonValue ReadJson(const ClientRequest& request) {
  if (const std::string_view coding = request.Header("content-encoding");
      !coding.empty() && coding != "identity") {
    throw ApiError(415, "the body is compressed; send it without a Content-Encoding");
  }
  return ParseJson(DecodeText(request.body, "the request"), "the request", kMostJsonValues);
}

// The result of work on another thread, which is skipped if nobody waits for it any more.
template <typename Result>
class Later {
 public:
  template <typename Work>
  Later(WorkQueue& queue, ClientRequest request, Waker waker, Work work) {
    queue.Post([weak = std::weak_ptr(promise_), request = std::move(request),
                waker = std::move(waker), work = std::move(work)] {
      const auto promise = weak.lock();
      if (!promise) return;
      try {
        promise->set_value(work(request, waker));
      } catch (...) {
        promise->set_value(ApiError::From(std::current_exception()));
      }
      waker();
    });
  }

  // Once, when it is ready. Throws the work's failure as an ApiError.
  std::optional<Result> Take() {
    if (future_.wait_for(std::chrono::seconds(0)) != std::future_status::ready) return std::nullopt;
    Value value = future_.get();
    if (const auto* error = std::get_if<ApiError>(&value)) throw ApiError(*error);
    return std::get<Result>(std::move(value));
  }

 private:
  using Value = std::variant<Result, ApiError>;
  std::shared_ptr<std::promise<Value>> promise_ = std::make_shared<std::promise<Value>>();
  std::future<Value> future_ = promise_->get_future();
};

class AnswerResponder final : public Responder {
 public:
  AnswerResponder(Exchange exchange, ClientRequest request, Waker waker, Service& service,
                  WorkQueue& readers)
      : exchange_(std::move(exchange)),
        tokenizer_(service.tokenizer()),
        readers_(readers),
        waker_(waker),
        submitted_(
            readers, std::move(request), std::move(waker),
            [&service, &api = exchange_.api()](const ClientRequest& posted, const Waker& wake) {
              ApiRequest parsed = api.parse(JsonField(ReadJson(posted)));
              // OpenAI's and Anthropic's SDKs count their retries in this header.
              const std::string_view retries = posted.Header("x-stainless-retry-count");
              return service.Submit(std::move(parsed), posted.path + Sha256(posted.body),
                                    !retries.empty() && retries != "0", wake);
            }) {}

  AnswerResponder(const AnswerResponder&) = delete;
  AnswerResponder& operator=(const AnswerResponder&) = delete;
  ~AnswerResponder() override {
    if (!is_logged_) exchange_.Log(kClientLeft, Describe());
  }

  HttpOutput Poll() override {
    HttpOutput output;
    try {
      if (!answer_ && !Begin()) return {};
      if (!formatted_) ticket_->Update(*answer_);
      output = stream_ ? PollStream() : PollWhole();
    } catch (const ApiError& error) {
      return Fail(error);
    }
    if (!output.bytes.empty()) since_output_ = {};
    if (!output.bytes.empty() && !std::exchange(has_sent_head_, true)) {
      output.head = exchange_.Head(stream_ ? "text/event-stream; charset=utf-8" : kJsonType);
    }
    is_logged_ = output.is_last;
    if (is_logged_) exchange_.Log(200, Describe());
    return output;
  }

 private:
  bool Begin() {
    ticket_ = submitted_.Take().value_or(nullptr);
    if (!ticket_) return false;
    answer_ = std::make_shared<Answer>(MakeId(), ticket_->request(), tokenizer_,
                                       ticket_->prompt_tokens());
    if (ticket_->request()->streams) stream_ = exchange_.api().stream(*answer_);
    return true;
  }

  HttpOutput PollStream() {
    std::string events = stream_->CatchUp();
    if (events.empty() && since_output_.seconds() >= kKeepAliveS) {
      RequestProgress progress = ticket_->progress();
      if (const std::vector<std::string> stalls = ListStalls(); !stalls.empty())
        progress.detail = "waiting " + stalls.front();
      events = stream_->KeepAlive(progress);
    }
    return {.bytes = std::move(events), .is_last = answer_->has_ended()};
  }

  HttpOutput PollWhole() {
    // With many scores that takes long enough to hold up other connections.
    if (answer_->has_ended() && !formatted_) {
      formatted_.emplace(readers_, ClientRequest(), waker_,
                         [answer = answer_, &api = exchange_.api()](const ClientRequest& /*none*/,
                                                                    const Waker& /*waker*/) {
                           return api.format(*answer);
                         });
    }
    if (std::optional<std::string> body = formatted_ ? formatted_->Take() : std::nullopt) {
      return {.bytes = std::move(*body), .is_last = true};
    }
    return {.bytes =
                since_output_.seconds() >= (has_sent_head_ ? kKeepAliveS : kSilenceOfWholeReplyS)
                    ? "\n"
                    : ""};
  }

  HttpOutput Fail(const ApiError& error) {
    is_logged_ = true;
    if (!has_sent_head_) return exchange_.Refusal(error);
    exchange_.Log(error.status, Describe());
    if (!stream_)
      return {.bytes = exchange_.api().format_error(error), .is_last = true, .is_cut_short = true};
    const std::string events = stream_->CatchUp();
    return {.bytes = events + stream_->Fail(error), .is_last = true};
  }

  std::string Describe() const {
    if (!answer_) return "";
    const std::optional<FinishReason> reason = answer_->choices().front().finish_reason;
    return fmt::format("prompt {} ({} cached), reply {}, {}", answer_->prompt_tokens(),
                       answer_->cached_tokens(), answer_->reply_tokens(),
                       reason ? FinishReasonName(*reason) : "unfinished");
  }

  Exchange exchange_;
  const Tokenizer& tokenizer_;
  WorkQueue& readers_;
  Waker waker_;
  Later<Service::Ticket> submitted_;
  Service::Ticket ticket_;
  std::shared_ptr<Answer> answer_;
  std::optional<Later<std::string>> formatted_;
  std::unique_ptr<EventStream> stream_;
  Stopwatch since_output_;
  bool has_sent_head_ = false;
  bool is_logged_ = false;
};

class CountResponder final : public Responder {
 public:
  CountResponder(Exchange exchange, ClientRequest request, Waker waker, const Service& service,
                 WorkQueue& readers)
      : exchange_(std::move(exchange)),
        count_(readers, std::move(request), std::move(waker),
               [&service](const ClientRequest& posted, const Waker& /*waker*/) {
                 return service.CountTokens(ReadMessagesPrompt(JsonField(ReadJson(posted))));
               }) {}

  HttpOutput Poll() override {
    try {
      const std::optional<size_t> count = count_.Take();
      if (!count) return {};
      exchange_.Log(200);
      return exchange_.Whole(kJsonType, fmt::format(R"({{"input_tokens":{}}})", *count));
    } catch (const ApiError& error) {
      return exchange_.Refusal(error);
    }
  }

 private:
  Exchange exchange_;
  Later<size_t> count_;
};

}  // namespace

std::unique_ptr<Responder> AnswerRequest(Exchange exchange, ClientRequest request, Waker waker,
                                         Service& service, WorkQueue& readers) {
  return std::make_unique<AnswerResponder>(std::move(exchange), std::move(request),
                                           std::move(waker), service, readers);
}

std::unique_ptr<Responder> CountTokens(Exchange exchange, ClientRequest request, Waker waker,
                                       const Service& service, WorkQueue& readers) {
  return std::make_unique<CountResponder>(std::move(exchange), std::move(request), std::move(waker),
                                          service, readers);
}

}  // namespace deltafin
