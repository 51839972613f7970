#pragma once

#include <memory>

#include "base/threads/work_queue.h"
#include "server/exchange.h"
#include "server/service.h"

namespace deltafin::server {

// Both responders parse the body on `readers`, since a long one would hold up other connections.

// Gives the answer of the exchange's API, whole or streamed.
std::unique_ptr<Responder> AnswerRequest(Exchange exchange, ClientRequest request, Client client,
                                         Waker waker, Service& service, WorkQueue& readers);
// Answers Anthropic's count_tokens.
std::unique_ptr<Responder> CountTokens(Exchange exchange, ClientRequest request, Client client,
                                       Waker waker, Service& service, WorkQueue& readers);

}  // namespace deltafin::server
