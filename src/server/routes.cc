#include "server/routes.h"

#include <fmt/format.h>

#include "server/answering.h"
#include "server/page.h"

namespace deltafin::server {
namespace {

constexpr std::string_view kModelsPath = "/v1/models";
constexpr std::string_view kModelFolder = "/v1/models/";

struct Route {
  std::string_view name;  // Empty for an unknown path.
  bool takes_post = false;
  bool needs_key = true;
};

Route FindRoute(std::string_view path) {
  if (const api::Api* api = api::FindApi(path)) return {api->path, true};
  if (path == kCountPath) return {kCountPath, true};
  if (path == kModelsPath || path.starts_with(kModelFolder)) return {kModelsPath};
  if (path == "/metrics") return {"/metrics"};
  if (path == "/status") return {"/status"};
  if (path == "/health") return {"/health", false, false};
  return FindPageFile(path) ? Route{"/", false, false} : Route();
}

HttpHead CommonHead() {
  return {
      .headers = {
          {"Cache-Control", "no-store"},
          {"X-Accel-Buffering", "no"},  // Or nginx holds events back.
          {"X-Content-Type-Options", "nosniff"},
          {"Referrer-Policy", "no-referrer"},
          {"Content-Security-Policy",
           "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; "
           "img-src 'self' data:; base-uri 'none'; form-action 'none'; frame-ancestors 'none'"}}};
}

class ReadyResponder final : public Responder {
 public:
  explicit ReadyResponder(HttpOutput output) : output_(std::move(output)) {}
  HttpOutput Poll() override { return std::move(output_); }

 private:
  HttpOutput output_;
};

}  // namespace

std::optional<HttpOutput> Routes::Screen(const ClientRequest& request) {
  const Route route = FindRoute(request.path);
  const bool is_preflight = request.method == "OPTIONS";
  const Exchange exchange = Begin(request);
  if (const std::optional<api::ApiError> error =
          guard_.Check(request, route.needs_key && !is_preflight))
    return exchange.Refusal(*error);
  if (route.name.empty()) {
    return exchange.Refusal({404,
                             "there is nothing at that path; OpenAI's clients take this address "
                             "with /v1, and Anthropic's without"});
  }
  if (is_preflight) return exchange.Whole("text/plain", "");
  if (route.takes_post ? request.method == "POST"
                       : request.method == "GET" || request.method == "HEAD")
    return std::nullopt;
  const char* allowed = route.takes_post ? "POST" : "GET, HEAD";
  HttpOutput output = exchange.Refusal({405, fmt::format("{} takes {}", route.name, allowed)});
  if (output.head) output.head->headers.emplace_back("Allow", allowed);
  return output;
}

HttpOutput Routes::Refuse(const ClientRequest& request, int status, const std::string& reason) {
  return Begin(request).Refusal({status, reason});
}

std::unique_ptr<Responder> Routes::Handle(ClientRequest request, Waker waker) {
  Exchange exchange = Begin(request);
  if (!FindRoute(request.path).takes_post) {
    HttpOutput output = Get(exchange, request.path);
    // GET routes are polled, and would drown the log, so they are only counted.
    if (output.head) exchange.Count(output.head->status);
    return std::make_unique<ReadyResponder>(std::move(output));
  }
  WorkQueue& readers = request.body.size() > HttpLimits::kSmallBodyBytes ? long_readers_ : readers_;
  const Client client = guard_.Identify(request).value_or(Client());  // Screen has seen its key.
  return AnswerPost(std::move(exchange), std::move(request), client, waker, service_, readers);
}

Exchange Routes::Begin(const ClientRequest& request) {
  const std::string_view name = FindRoute(request.path).name;
  const api::Api* api = api::FindApi(request.path);
  if (api == nullptr) {
    const bool is_anthropics = name == kCountPath || !request.Header("anthropic-version").empty();
    api = is_anthropics ? &api::kMessagesApi : &api::kChatCompletionsApi;
  }
  HttpHead head = CommonHead();
  guard_.AddCorsHeaders(request, head);
  return {std::string(name.empty() ? "other" : name), *api, std::move(head), counts_};
}

HttpOutput Routes::Get(const Exchange& exchange, std::string_view path) const {
  if (const std::optional<PageFile> file = FindPageFile(path))
    return exchange.Whole(file->content_type, std::string(file->bytes));
  const ServiceStatus status = service_.Status();
  if (path == "/health") {
    HttpHead head = exchange.Head(kJsonType);
    if (status.health == io::Health::kUnavailable) head.status = 503;
    return {std::move(head), FormatHealth(status.health), true};
  }
  if (path == "/status") return exchange.Whole(kJsonType, FormatStatus(status, source_));
  if (path == "/metrics")
    return exchange.Whole("text/plain; version=0.0.4; charset=utf-8",
                          FormatMetrics(status, counts_));
  if (path == kModelsPath) return exchange.Whole(kJsonType, FormatModelList(status));
  return exchange.Whole(kJsonType, FormatModel(status, path.substr(kModelFolder.size())));
}

}  // namespace deltafin::server
