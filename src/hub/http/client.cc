#include "hub/http/client.h"

#include <algorithm>
#include <chrono>
#include <utility>

#include "base/console.h"
#include "base/fail.h"
#include "base/sizes.h"
#include "base/strings.h"

namespace deltafin::hub {
namespace {

constexpr size_t kMostRedirects = 10;
constexpr size_t kLargestPageBytes = 64 * kMiB;
constexpr size_t kErrorBodyBytes = 4 * kKiB;
constexpr size_t kQuotedBytes = 200;
// Waits under kNotedWaitS are silent. Longer ones print at most one notice per kQuietS.
constexpr double kNotedWaitS = 1;
constexpr double kQuietS = 30;
constexpr long kUnauthorized = 401;

bool IsSuccess(const HttpReply& reply) { return reply.status / 100 == 2; }
bool IsRedirect(const HttpReply& reply) { return reply.status / 100 == 3; }

std::string_view AsText(std::span<const std::byte> bytes) {
  return {reinterpret_cast<const char*>(bytes.data()), bytes.size()};
}

// Takes the next page's URL from a header such as: <URL>; rel="next", <URL>; rel="last".
std::string FindNextLink(const std::string& header) {
  for (size_t open = header.find('<'); open != std::string::npos;) {
    const size_t close = header.find('>', open);
    if (close == std::string::npos) break;
    const size_t next = header.find('<', close);
    std::string parameters = header.substr(close, next - close);
    std::erase_if(parameters, [](char c) { return c == '"' || c == ' '; });
    if (parameters.find(";rel=next") != std::string::npos) {
      return header.substr(open + 1, close - open - 1);
    }
    open = next;
  }
  return "";
}

// Resolves a link. Empty if it leads out of HTTP, or from HTTPS to HTTP.
std::string FollowLink(const std::string& page, const std::string& link) {
  std::string url = ResolveUrl(page, link);
  const bool is_safe =
      OriginOf(url).starts_with(OriginOf(page).starts_with("https") ? "https" : "http");
  return is_safe ? url : "";
}

void RequireAbout(const HubFile& file, const std::string& url, const HttpReply& reply, Hop hop) {
  const std::optional<std::string> contradiction = FindContradiction(reply, file, hop);
  if (!contradiction) return;
  Fail(ErrorKind::kNetwork,
       "{} serves other bytes for {} than were listed: {}; set HF_ENDPOINT to a mirror that has "
       "commit {}, or unset it",
       OriginOf(url), file.name, *contradiction, file.commit);
}

// The wait can be cancelled, because the mutex's holder may be waiting for the network.
std::unique_lock<std::timed_mutex> LockUnlessCancelled(std::timed_mutex& mutex,
                                                       const Cancellation* cancellation) {
  constexpr std::chrono::milliseconds kNap(100);
  for (std::unique_lock lock(mutex, std::defer_lock); true;) {
    if (cancellation != nullptr) cancellation->ThrowIfRequested();
    // Uses system_clock, because ThreadSanitizer does not know the wait by steady_clock.
    if (lock.try_lock_until(std::chrono::system_clock::now() + kNap)) return lock;
  }
}

}  // namespace

HubClient::HubClient(HubSettings settings)
    : settings_(std::move(settings)), origin_(OriginOf(settings_.endpoint)), http_(settings_) {
  if (origin_.empty()) Fail(ErrorKind::kUsage, "HF_ENDPOINT is not a valid URL");
}

HubClient::Page HubClient::GetPage(const std::string& url, const std::string& subject,
                                   const RequestContext& context) {
  Page page;
  const auto take = [&](const HttpReply& /*head*/, std::span<const std::byte> part) {
    page.body += AsText(part);
    if (page.body.size() <= kLargestPageBytes) return true;
    Fail(ErrorKind::kNetwork, "{} sent more than {} for {}; check HF_ENDPOINT", origin_,
         FormatBytes(kLargestPageBytes), subject);
  };
  WithRetries(subject, context, [&] {
    page = {};
    const Answer answer = Follow({url, {}, take, context.cancellation}, {});
    page.head = answer.reply;
    std::optional<RetryableError> failure = Classify(answer, subject);
    const std::string link = FindNextLink(answer.reply.Header("link"));
    page.next_url = FollowLink(answer.url, link);
    if (!failure && !link.empty() && page.next_url.empty()) {
      failure = {RetryableError::Kind::kRefusal, "the link to its next page is not safe to follow"};
    }
    return failure;
  });
  return page;
}

void HubClient::GetRange(const HubFile& file, const FileRange& range,
                         const RequestContext& context) {
  RangeSink sink(range, file.bytes);
  if (sink.is_full()) return;
  size_t reported = 0;
  const auto take = [&](const HttpReply& head, std::span<const std::byte> part) {
    const bool wants_more = sink.Take(head, part);
    if (context.on_bytes && sink.filled_bytes() > reported) {
      context.on_bytes(sink.filled_bytes() - reported);
      reported = sink.filled_bytes();
    }
    return wants_more;
  };
  WithRetries(file.name, context, [&] {
    const size_t before = sink.filled_bytes();
    std::optional<RetryableError> failure =
        TryRange(file, {"", {sink.BeginAttempt()}, take, context.cancellation}, sink);
    if (failure) failure->made_progress = sink.filled_bytes() > before;
    return failure;
  });
}

// A redirect is never followed here: the URL that it gives may be signed for this range alone.
std::optional<RetryableError> HubClient::TryRange(const HubFile& file, HttpRequest request,
                                                  const RangeSink& sink) {
  std::unique_lock finding(mutex_);
  SharedLocation& shared = locations_[file.url];
  finding.unlock();

  std::unique_lock lock = LockUnlessCancelled(shared.mutex, request.cancellation);
  const bool was_known = !shared.location.url.empty();
  if (!was_known) {
    if (auto failure = Resolve(file, request.cancellation, shared.location)) return failure;
  }
  const Location used = shared.location;
  lock.unlock();

  request.url = used.url;
  request.on_head = [&](const HttpReply& head) {
    RequireAbout(file, used.url, head, used.hop);
    return true;
  };
  const Answer answer = Send(request);
  if (sink.is_full()) return std::nullopt;

  const long status = answer.reply.status;
  if (IsRedirect(answer.reply)) resolves_to_the_end_ = true;
  if (!IsSuccess(answer.reply) && status != 429) {
    lock = LockUnlessCancelled(shared.mutex, request.cancellation);
    if (shared.location.url == used.url) shared.location = {};
    if (IsRedirect(answer.reply)) {
      return RetryableError{RetryableError::Kind::kExpiry,
                            OriginOf(used.url) + " redirects requests for ranges"};
    }
    if (was_known && used.url != file.url && status / 100 == 4) {
      return RetryableError{RetryableError::Kind::kExpiry,
                            "its signed URL was refused" + Quote(answer)};
    }
  }
  return Classify(answer, file.name)
      .value_or(
          RetryableError{RetryableError::Kind::kRefusal,
                         fmt::format("{} answered, but {}", OriginOf(used.url),
                                     sink.fault().empty() ? "it sent too little" : sink.fault())});
}

// The request has no range, so that the signed URL serves every range.
std::optional<RetryableError> HubClient::Resolve(const HubFile& file,
                                                 const Cancellation* cancellation,
                                                 Location& location) {
  AwaitRateLimit(cancellation);  // The limit may have been hit while this waited for the lock.
  Location found = {file.url};
  bool has_left = false;
  const auto stops_before = [&](const Answer& redirect, const std::string& next) {
    RequireAbout(file, found.url, redirect.reply, found.hop);
    found = {
        next,
        {OriginOf(next) == origin_, found.hop.is_vouched_for || VouchesFor(redirect.reply, file)}};
    has_left = !found.hop.is_on_endpoint && !resolves_to_the_end_;
    return has_left;
  };
  // A mirror answers with the whole file.
  const auto on_head = [](const HttpReply& head) { return !IsSuccess(head); };
  const Answer answer =
      Follow({.url = file.url, .cancellation = cancellation, .on_head = on_head}, stops_before);
  if (!has_left) {
    if (auto failure = Classify(answer, file.name)) return failure;
    RequireAbout(file, found.url, answer.reply, found.hop);
  }
  location = std::move(found);
  return std::nullopt;
}

void HubClient::WithRetries(const std::string& subject, const RequestContext& context,
                            const std::function<std::optional<RetryableError>()>& attempt) {
  if (settings_.is_offline) {
    Fail(ErrorKind::kNetwork, "cannot get {}, because HF_HUB_OFFLINE is set; unset it", subject);
  }
  for (Backoff backoff(context.max_outage_s); true;) {
    AwaitRateLimit(context.cancellation);
    const std::optional<RetryableError> failure = attempt();
    if (!failure) return;
    const std::optional<double> wait_s = backoff.After(*failure);
    if (!wait_s) {
      Fail(ErrorKind::kNetwork, "cannot get {}: {}; {}", subject, failure->cause,
           failure->kind == RetryableError::Kind::kRateLimit
               ? "try later, or set HF_TOKEN for a higher limit"
               : "check the connection, any proxy, and HF_ENDPOINT");
    }
    Wait(*failure, *wait_s, subject, context);
  }
}

void HubClient::AwaitRateLimit(const Cancellation* cancellation) {
  std::unique_lock lock(mutex_);
  const double limited_s = limited_until_s_ - clock_.seconds();
  lock.unlock();
  Sleep(limited_s, cancellation);
}

void HubClient::Wait(const RetryableError& failure, double seconds, const std::string& subject,
                     const RequestContext& context) {
  {
    const std::scoped_lock lock(mutex_);
    const double now_s = clock_.seconds();
    if (failure.kind == RetryableError::Kind::kRateLimit) {
      limited_until_s_ = std::max(limited_until_s_, now_s + seconds);
    }
    if (seconds >= kNotedWaitS && now_s >= quiet_until_s_) {
      quiet_until_s_ = now_s + kQuietS;
      Notice(fmt::format("trying again for {} in {}: {}", subject, FormatDuration(seconds),
                         failure.cause));
    }
  }
  Sleep(seconds, context.cancellation);
}

HubClient::Answer HubClient::Follow(
    HttpRequest request,
    const std::function<bool(const Answer&, const std::string& next)>& stops_before) {
  for (size_t redirects = 0; true; ++redirects) {
    Answer answer = Send(request);
    if (!IsRedirect(answer.reply)) return answer;
    request.url = FollowLink(answer.url, answer.reply.Header("location"));
    if (request.url.empty() || redirects == kMostRedirects) {
      answer.error_body = "a redirect that cannot safely be followed";
      return answer;
    }
    if (stops_before && stops_before(answer, request.url)) return answer;
  }
}

// Tokens expire, and the hub refuses a bad one even for a public repository.
HubClient::Answer HubClient::Send(const HttpRequest& request) {
  const bool with_token =
      !settings_.token.empty() && !is_token_dropped_ && OriginOf(request.url) == origin_;
  Answer answer = SendOnce(request, with_token);
  if (!with_token || answer.reply.status != kUnauthorized) return answer;
  answer = SendOnce(request, false);
  answer.is_token_refused = true;
  // Refused without the token too: keep the token, which may be good for another repository.
  if (answer.reply.status == kUnauthorized) return answer;
  is_token_dropped_ = true;
  // A process may have several clients.
  if (static std::atomic<bool> has_told = false; !has_told.exchange(true)) {
    Notice(fmt::format(
        "going on without the token in {}, which {} refused; renew it for higher rate limits",
        settings_.token_source, origin_));
  }
  return answer;
}

HubClient::Answer HubClient::SendOnce(HttpRequest request, bool with_token) {
  Answer answer = {request.url};
  if (with_token) request.headers.push_back("Authorization: Bearer " + settings_.token);
  request.on_body = [&answer, take = std::move(request.on_body)](const HttpReply& head,
                                                                 std::span<const std::byte> part) {
    if (IsSuccess(head)) return take && take(head, part);
    answer.error_body += AsText(part);
    return answer.error_body.size() < kErrorBodyBytes;
  };
  answer.reply = http_.Get(request);
  return answer;
}

std::optional<RetryableError> HubClient::Classify(const Answer& answer,
                                                  const std::string& subject) const {
  const HttpReply& reply = answer.reply;
  const std::string origin = OriginOf(answer.url);
  if (reply.is_fatal) {
    Fail(ErrorKind::kNetwork,
         "cannot get {} from {}: {}; check the clock, or set SSL_CERT_FILE to the certificates "
         "to trust",
         subject, origin, reply.failure);
  }
  if (reply.status < 300) {
    if (reply.failure.empty()) return std::nullopt;
    return RetryableError{.cause = fmt::format("{}: {}", origin, reply.failure)};
  }
  const std::string cause = fmt::format("{} answered {}{}", origin, reply.status, Quote(answer));
  if (reply.status == 429 || reply.status == 408 || reply.status >= 500) {
    return RetryableError{
        reply.status == 429 ? RetryableError::Kind::kRateLimit : RetryableError::Kind::kOutage,
        cause, false, ReadWaitSeconds(reply)};
  }
  const bool is_final = reply.status == kUnauthorized || reply.status == 404;
  if (!reply.Header("x-error-code").empty() || (origin == origin_ && is_final)) {
    FailOnRefusal(answer, subject);
  }
  return RetryableError{RetryableError::Kind::kRefusal, cause};
}

void HubClient::FailOnRefusal(const Answer& answer, const std::string& subject) const {
  const std::string code = answer.reply.Header("x-error-code");
  std::string reason =
      ExplainDenial(code == "GatedRepo", answer.is_token_refused || is_token_dropped_);
  if (code == "RevisionNotFound") {
    reason = "the repository has no such revision; give --revision a branch, a tag or a commit";
  } else if (code == "EntryNotFound") {
    reason = "the repository has no such file; check HF_ENDPOINT";
  }
  Fail(ErrorKind::kNotFound, "cannot get {}: {} ({} answered {}{})", subject, reason,
       OriginOf(answer.url), answer.reply.status, Quote(answer));
}

std::string HubClient::ExplainDenial(bool is_gated, bool is_token_refused) const {
  const char* cause =
      is_gated ? "the repository is gated" : "the repository does not exist, or is private";
  if (is_token_refused) {
    return fmt::format(
        "{}, and the token in {} was refused; it may have expired, so renew it, for example with "
        "`hf auth login`",
        cause, settings_.token_source);
  }
  if (!settings_.token.empty()) {
    return is_gated
               ? "the repository is gated; accept its terms on its page, with your token's "
                 "account, and check that the token is valid"
               : "the repository does not exist, or your token is not valid for it; check both";
  }
  return fmt::format("{}; {} {}", cause,
                     is_gated ? "accept its terms on its page, and" : "check its name, or",
                     settings_.is_token_disabled
                         ? "unset HF_HUB_DISABLE_IMPLICIT_TOKEN, which keeps any token back"
                         : "set HF_TOKEN");
}

// A server's words may repeat the request, or hold what a terminal would obey.
std::string HubClient::Quote(const Answer& answer) const {
  std::string words = answer.reply.Header("x-error-message");
  if (words.empty()) words = answer.error_body;
  if (!settings_.token.empty()) words = ReplaceAll(words, settings_.token, "***");
  std::ranges::replace_if(words, [](char c) { return c < ' ' || c > '~'; }, ' ');
  words.resize(std::min(words.size(), kQuotedBytes));
  words.erase(words.find_last_not_of(' ') + 1);
  return words.empty() ? "" : fmt::format(" \"{}\"", words);
}

}  // namespace deltafin::hub
