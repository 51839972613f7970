#pragma once

#include <memory>

#include "base/threads/work_queue.h"
#include "server/exchange.h"
#include "server/service.h"

namespace deltafin::server {

inline constexpr std::string_view kCountPath = "/v1/messages/count_tokens";

// Answers a POST: count_tokens, or else the exchange's API, whole or streamed. The body is parsed
// on `readers`, since a long one would hold up other connections.
std::unique_ptr<Responder> AnswerPost(Exchange exchange, ClientRequest request,
                                      const Client& client, const Waker& waker, Service& service,
                                      WorkQueue& readers);

}  // namespace deltafin::server
