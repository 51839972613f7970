#include "hub/client.h"

#include <algorithm>
#include <utility>

#include "base/console.h"
#include "base/fail.h"
#include "base/sizes.h"

namespace deltafin {
namespace {

constexpr size_t kMostRedirects = 10;
constexpr size_t kLargestPageBytes = 64 * kMiB;
constexpr size_t kComplaintBytes = 4 * kKiB;
constexpr size_t kQuotedBytes = 200;
// Shorter waits pass in silence, and of the others one in this time is told.
constexpr double kNotedWaitS = 1;
constexpr double kQuietS = 30;

bool IsSuccess(const HttpReply& reply) { return reply.status / 100 == 2; }

std::string_view AsText(std::span<const std::byte> bytes) {
  return {reinterpret_cast<const char*>(bytes.data()), bytes.size()};
}

// Of a header such as: <URL>; rel="next", <URL>; rel="last".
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

// Empty if it leads out of HTTP, or out of HTTPS.
std::string FollowLink(const std::string& page, const std::string& link) {
  std::string url = ResolveUrl(page, link);
  const bool is_safe =
      OriginOf(url).starts_with(OriginOf(page).starts_with("https") ? "https" : "http");
  return is_safe ? url : "";
}

}  // namespace

HubClient::HubClient(HubSettings settings)
    : settings_(std::move(settings)), origin_(OriginOf(settings_.endpoint)), http_(settings_) {
  if (origin_.empty()) Fail(ErrorKind::kUsage, "HF_ENDPOINT is not a valid URL");
}

HubClient::Page HubClient::GetPage(const std::string& url, const std::string& subject,
                                   const Errand& errand) {
  Page page;
  const auto take = [&](const HttpReply& /*head*/, std::span<const std::byte> part) {
    page.body += AsText(part);
    if (page.body.size() <= kLargestPageBytes) return true;
    Fail(ErrorKind::kNetwork, "{} sent more than {} for {}; check HF_ENDPOINT", origin_,
         FormatBytes(kLargestPageBytes), subject);
  };
  Persist(subject, errand, [&] {
    page = {};
    const Answer answer = Follow({url, {}, take, errand.cancellation});
    std::optional<Setback> setback = Judge(answer, subject);
    const std::string link = FindNextLink(answer.reply.Header("link"));
    page.next_url = FollowLink(answer.url, link);
    if (!setback && !link.empty() && page.next_url.empty()) {
      setback = {Setback::Kind::kRefusal, "the link to its next page is not safe to follow"};
    }
    return setback;
  });
  return page;
}

void HubClient::GetRange(const std::string& url, uint64_t file_bytes, const FileRange& range,
                         const std::string& subject, const Errand& errand) {
  RangeSink sink(range, file_bytes);
  if (sink.is_full()) return;
  size_t reported = 0;
  const auto take = [&](const HttpReply& head, std::span<const std::byte> part) {
    const bool wants_more = sink.Take(head, part);
    if (errand.on_bytes && sink.filled_bytes() > reported) {
      errand.on_bytes(sink.filled_bytes() - reported);
      reported = sink.filled_bytes();
    }
    return wants_more;
  };
  Persist(subject, errand, [&]() -> std::optional<Setback> {
    const size_t before = sink.filled_bytes();
    const Answer answer = FollowFromLocation({url, {sink.Ask()}, take, errand.cancellation});
    if (sink.is_full()) return std::nullopt;
    if (answer.has_expired)
      return Setback{Setback::Kind::kExpiry, "its signed URL was refused" + Quote(answer)};
    Setback setback = Judge(answer, subject)
                          .value_or(Setback{Setback::Kind::kRefusal,
                                            fmt::format("{} answered, but {}", OriginOf(answer.url),
                                                        sink.fault().empty() ? "it sent too little"
                                                                             : sink.fault())});
    setback.made_progress = sink.filled_bytes() > before;
    return setback;
  });
}

HubClient::Answer HubClient::FollowFromLocation(HttpRequest request) {
  const std::string url = request.url;
  std::unique_lock lock(mutex_);
  Location& location = locations_[url];
  lock.unlock();

  std::unique_lock resolving(location.resolving);
  const bool is_known = !location.url.empty();
  if (is_known) {
    request.url = location.url;
    resolving.unlock();
  } else if (request.cancellation != nullptr) {
    request.cancellation->ThrowIfRequested();  // The wait for the lock may have been long.
  }
  std::string used = request.url;
  Answer answer = Follow(std::move(request), [&](const std::string& next) {
    if (!resolving) resolving.lock();
    location.url = used = next;
    resolving.unlock();
  });

  const long status = answer.reply.status;
  if (status / 100 == 2 || status == 429) return answer;
  if (!resolving) resolving.lock();
  if (location.url == used) location.url.clear();
  answer.has_expired = is_known && used != url && status / 100 == 4;
  return answer;
}

void HubClient::Persist(const std::string& subject, const Errand& errand,
                        const std::function<std::optional<Setback>()>& attempt) {
  if (settings_.is_offline) {
    Fail(ErrorKind::kNetwork, "cannot get {}, because HF_HUB_OFFLINE is set; unset it", subject);
  }
  for (Backoff backoff(errand.patience_s); true;) {
    std::unique_lock lock(mutex_);
    const double limited_s = limited_until_s_ - clock_.seconds();
    lock.unlock();
    Sleep(limited_s, errand.cancellation);

    const std::optional<Setback> setback = attempt();
    if (!setback) return;
    const std::optional<double> wait_s = backoff.After(*setback);
    if (!wait_s) {
      Fail(ErrorKind::kNetwork, "cannot get {}: {}; {}", subject, setback->cause,
           setback->kind == Setback::Kind::kRateLimit
               ? "try later, or set HF_TOKEN for a higher limit"
               : "check the connection, any proxy, and HF_ENDPOINT");
    }
    Wait(*setback, *wait_s, subject, errand);
  }
}

void HubClient::Wait(const Setback& setback, double seconds, const std::string& subject,
                     const Errand& errand) {
  {
    const std::scoped_lock lock(mutex_);
    const double now_s = clock_.seconds();
    if (setback.kind == Setback::Kind::kRateLimit) {
      limited_until_s_ = std::max(limited_until_s_, now_s + seconds);
    }
    if (seconds >= kNotedWaitS && now_s >= quiet_until_s_) {
      quiet_until_s_ = now_s + kQuietS;
      Notice(fmt::format("trying again for {} in {}: {}", subject, FormatDuration(seconds),
                         setback.cause));
    }
  }
  Sleep(seconds, errand.cancellation);
}

HubClient::Answer HubClient::Follow(HttpRequest request, const LocationTaker& on_location) {
  Answer answer = {request.url};
  bool is_located = !on_location;
  const auto take = [&](const HttpReply& head, std::span<const std::byte> part) {
    if (IsSuccess(head)) {
      if (!std::exchange(is_located, true)) on_location(answer.url);
      return request.on_body(head, part);
    }
    answer.complaint += AsText(part);
    return answer.complaint.size() < kComplaintBytes;
  };
  for (size_t redirects = 0; true; ++redirects) {
    std::vector<std::string> headers = request.headers;
    if (!settings_.token.empty() && OriginOf(answer.url) == origin_) {
      headers.push_back("Authorization: Bearer " + settings_.token);
    }
    answer.reply = http_.Get({answer.url, headers, take, request.cancellation});
    if (answer.reply.status / 100 != 3) return answer;
    const std::string location = FollowLink(answer.url, answer.reply.Header("location"));
    if (location.empty() || redirects == kMostRedirects) {
      answer.complaint = "a redirect that cannot safely be followed";
      return answer;
    }
    answer = {location};
    if (on_location) on_location(location);
    is_located = true;
  }
}

std::optional<Setback> HubClient::Judge(const Answer& answer, const std::string& subject) const {
  const HttpReply& reply = answer.reply;
  const std::string origin = OriginOf(answer.url);
  if (reply.is_hopeless) {
    Fail(ErrorKind::kNetwork,
         "cannot get {} from {}: {}; check the clock, or set SSL_CERT_FILE to the certificates "
         "to trust",
         subject, origin, reply.failure);
  }
  if (reply.status < 300) {
    if (reply.failure.empty()) return std::nullopt;
    return Setback{.cause = fmt::format("{}: {}", origin, reply.failure)};
  }
  const std::string cause = fmt::format("{} answered {}{}", origin, reply.status, Quote(answer));
  if (reply.status == 429 || reply.status == 408 || reply.status >= 500) {
    return Setback{reply.status == 429 ? Setback::Kind::kRateLimit : Setback::Kind::kOutage, cause,
                   false, ReadWaitSeconds(reply)};
  }
  const bool is_final = reply.status == 401 || reply.status == 404;
  if (!reply.Header("x-error-code").empty() || (origin == origin_ && is_final)) {
    FailOnRefusal(answer, subject);
  }
  return Setback{Setback::Kind::kRefusal, cause};
}

void HubClient::FailOnRefusal(const Answer& answer, const std::string& subject) const {
  const std::string code = answer.reply.Header("x-error-code");
  const bool has_token = !settings_.token.empty();
  std::string reason =
      has_token ? "the repository does not exist, or your token is not valid for it; check both"
                : "the repository does not exist, or is private; check its name, or set HF_TOKEN";
  if (code == "GatedRepo") {
    reason = fmt::format("the repository is gated; accept its terms on its page, {}",
                         has_token ? "with your token's account, and check that the token is valid"
                                   : "and set HF_TOKEN");
  } else if (code == "RevisionNotFound") {
    reason = "the repository has no such revision; give --revision a branch, a tag or a commit";
  } else if (code == "EntryNotFound") {
    reason = "the repository has no such file; check HF_ENDPOINT";
  }
  Fail(ErrorKind::kNotFound, "cannot get {}: {} ({} answered {}{})", subject, reason,
       OriginOf(answer.url), answer.reply.status, Quote(answer));
}

// A server's words may repeat the request, or hold what a terminal would obey.
std::string HubClient::Quote(const Answer& answer) const {
  std::string words = answer.reply.Header("x-error-message");
  if (words.empty()) words = answer.complaint;
  const std::string& token = settings_.token;
  for (size_t at = 0; !token.empty() && (at = words.find(token, at)) != std::string::npos;
       at += 3) {
    words.replace(at, token.size(), "***");
  }
  std::ranges::replace_if(words, [](char c) { return c < ' ' || c > '~'; }, ' ');
  words.resize(std::min(words.size(), kQuotedBytes));
  words.erase(words.find_last_not_of(' ') + 1);
  return words.empty() ? "" : fmt::format(" \"{}\"", words);
}

}  // namespace deltafin
