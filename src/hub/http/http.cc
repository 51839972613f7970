#include "hub/http/http.h"

#include <curl/curl.h>
#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cctype>
#include <cstdlib>
#include <exception>
#include <new>

#include "base/sizes.h"
#include "base/stopwatch.h"
#include "base/strings.h"

namespace deltafin::hub {
namespace {

// Fewer system calls than with the default of 16 KiB.
constexpr long kReceiveBufferBytes = 512 * kKiB;

using Url = std::unique_ptr<CURLU, decltype(&curl_url_cleanup)>;

std::string PartOf(const Url& url, CURLUPart part) {
  char* text = nullptr;
  if (curl_url_get(url.get(), part, &text, part == CURLUPART_PORT ? CURLU_DEFAULT_PORT : 0) !=
      CURLUE_OK) {
    return "";
  }
  std::string copy = text;
  curl_free(text);
  return copy;
}

bool MoveTo(const Url& url, const std::string& link) {
  return curl_url_set(url.get(), CURLUPART_URL, link.c_str(), 0) == CURLUE_OK;
}

// What libcurl's callbacks share. They must not throw.
struct Transfer {
  static size_t OnHeader(char* data, size_t /*one*/, size_t bytes, void* self) {
    auto& transfer = *static_cast<Transfer*>(self);
    return transfer.Guard([&] { return transfer.TakeHeader({data, bytes}); }) ? bytes : 0;
  }

  static size_t OnBody(char* data, size_t /*one*/, size_t bytes, void* self) {
    auto& transfer = *static_cast<Transfer*>(self);
    transfer.has_enough = !transfer.Guard([&] {
      return transfer.request.on_body(transfer.reply, std::as_bytes(std::span(data, bytes)));
    });
    transfer.silence = {};
    return transfer.has_enough ? 0 : bytes;
  }

  static int OnTick(void* self, curl_off_t /*total*/, curl_off_t /*received*/,
                    curl_off_t /*to_send*/, curl_off_t /*sent*/) {
    auto& transfer = *static_cast<Transfer*>(self);
    const bool go_on = transfer.Guard([&] {
      const Cancellation* cancellation = transfer.request.cancellation;
      if (cancellation != nullptr) cancellation->ThrowIfRequested();
      return transfer.silence.seconds() < transfer.stall_s;
    });
    return go_on ? 0 : 1;
  }

  template <typename Step>
  bool Guard(const Step& step) noexcept {
    try {
      return step();
    } catch (...) {
      thrown = std::current_exception();
      return false;
    }
  }

  bool TakeHeader(std::string line) {
    silence = {};
    line.erase(line.find_last_not_of(" \t\r\n") + 1);
    if (line.starts_with("HTTP/")) {
      reply = {std::strtol(line.c_str() + std::min(line.find(' '), line.size()), nullptr, 10)};
    } else if (const size_t colon = line.find(':'); colon != std::string::npos) {
      std::string& value = reply.headers[ToLower(line.substr(0, colon))];
      if (!value.empty()) value += ", ";
      value += line.substr(std::min(line.find_first_not_of(" \t", colon + 1), line.size()));
    } else if (line.empty() && reply.status >= 200 && request.on_head) {
      has_enough = !request.on_head(reply);
      silence = {};
    }
    return !has_enough;
  }

  const HttpRequest& request;
  double stall_s = 0;
  HttpReply reply;
  Stopwatch silence;
  bool has_enough = false;
  std::exception_ptr thrown;
};

void Configure(CURL* curl, Transfer& transfer, const HubSettings& settings) {
  const std::string& url = transfer.request.url;
  curl_easy_reset(curl);
  curl_easy_setopt(curl, CURLOPT_URL, url.c_str());
  curl_easy_setopt(curl, CURLOPT_USERAGENT, "deltafin/" DELTAFIN_VERSION);
  curl_easy_setopt(curl, CURLOPT_ACCEPT_ENCODING, "identity");
  curl_easy_setopt(curl, CURLOPT_NOSIGNAL, 1L);
  curl_easy_setopt(curl, CURLOPT_BUFFERSIZE, kReceiveBufferBytes);
  curl_easy_setopt(curl, CURLOPT_SUPPRESS_CONNECT_HEADERS, 1L);
  curl_easy_setopt(curl, CURLOPT_HEADERFUNCTION, Transfer::OnHeader);
  curl_easy_setopt(curl, CURLOPT_HEADERDATA, &transfer);
  curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, Transfer::OnBody);
  curl_easy_setopt(curl, CURLOPT_WRITEDATA, &transfer);
  curl_easy_setopt(curl, CURLOPT_XFERINFOFUNCTION, Transfer::OnTick);
  curl_easy_setopt(curl, CURLOPT_XFERINFODATA, &transfer);
  curl_easy_setopt(curl, CURLOPT_NOPROGRESS, 0L);
  if (!settings.certificates.empty()) {
    curl_easy_setopt(curl, CURLOPT_CAINFO, settings.certificates.c_str());
  }
  // libcurl reads the other proxy variables itself, but this one only in lower case.
  if (url.starts_with("http://") && !settings.http_proxy.empty()) {
    curl_easy_setopt(curl, CURLOPT_PROXY, settings.http_proxy.c_str());
  }
}

}  // namespace

std::string HttpReply::Header(const std::string& name) const {
  const auto found = headers.find(name);
  return found == headers.end() ? "" : found->second;
}

HttpReply Http::Get(const HttpRequest& request) {
  DELTAFIN_ASSERT(!OriginOf(request.url).empty());
  Handle handle = TakeHandle();
  Transfer transfer = {request, settings_.stall_s};
  Configure(handle.get(), transfer, settings_);
  curl_slist* headers = nullptr;
  for (const std::string& line : request.headers)
    headers = curl_slist_append(headers, line.c_str());
  std::array<char, CURL_ERROR_SIZE> detail{};
  curl_easy_setopt(handle.get(), CURLOPT_HTTPHEADER, headers);
  curl_easy_setopt(handle.get(), CURLOPT_ERRORBUFFER, detail.data());
  const CURLcode code = curl_easy_perform(handle.get());
  curl_easy_reset(handle.get());
  curl_slist_free_all(headers);
  {
    const std::scoped_lock lock(mutex_);
    idle_.push_back(std::move(handle));
  }

  if (transfer.thrown) std::rethrow_exception(transfer.thrown);
  HttpReply& reply = transfer.reply;
  if (code == CURLE_ABORTED_BY_CALLBACK) {
    reply.failure = fmt::format("nothing came for {:g} s", settings_.stall_s);
  } else if (code != CURLE_OK && !transfer.has_enough) {
    reply.failure = detail[0] != '\0' ? detail.data() : curl_easy_strerror(code);
    reply.is_fatal = code == CURLE_PEER_FAILED_VERIFICATION || code == CURLE_SSL_CACERT_BADFILE;
  }
  return std::move(reply);
}

Http::Handle Http::TakeHandle() {
  static const CURLcode started = curl_global_init(CURL_GLOBAL_DEFAULT);
  const std::scoped_lock lock(mutex_);
  if (idle_.empty()) {
    Handle handle(started == CURLE_OK ? curl_easy_init() : nullptr, curl_easy_cleanup);
    if (!handle) throw std::bad_alloc();
    return handle;
  }
  Handle handle = std::move(idle_.back());
  idle_.pop_back();
  return handle;
}

std::string OriginOf(const std::string& url) {
  const Url parsed(curl_url(), curl_url_cleanup);
  if (!MoveTo(parsed, url)) return "";
  const std::string scheme = PartOf(parsed, CURLUPART_SCHEME);
  if (scheme != "http" && scheme != "https") return "";
  return fmt::format("{}://{}:{}", scheme, ToLower(PartOf(parsed, CURLUPART_HOST)),
                     PartOf(parsed, CURLUPART_PORT));
}

std::string ResolveUrl(const std::string& page, const std::string& link) {
  // A signature covers the query as it was written.
  if (!OriginOf(link).empty()) return link;
  const Url url(curl_url(), curl_url_cleanup);
  return !link.empty() && MoveTo(url, page) && MoveTo(url, link) ? PartOf(url, CURLUPART_URL) : "";
}

std::string EscapeForUrl(std::string_view text, std::string_view kept) {
  constexpr std::string_view kUnreserved = "-._~";
  std::string escaped;
  for (const char c : text) {
    const auto byte = static_cast<unsigned char>(c);
    const bool stays = (byte < 0x80 && std::isalnum(byte) != 0) ||
                       kUnreserved.find(c) != std::string_view::npos ||
                       kept.find(c) != std::string_view::npos;
    escaped += stays ? std::string(1, c) : fmt::format("%{:02X}", byte);
  }
  return escaped;
}

}  // namespace deltafin::hub
