#pragma once

#include <string>

#include "base/threads/work_queue.h"
#include "server/exchange.h"
#include "server/http/guard.h"
#include "server/service.h"

namespace deltafin::server {

// What the server does at each path.
class Routes final : public HttpHandler {
 public:
  // `source` is where the model is. The service must outlive it.
  Routes(Service& service, AccessRules rules, std::string source)
      : service_(service), guard_(std::move(rules)), source_(std::move(source)) {}

  std::optional<HttpOutput> Screen(const ClientRequest& request) override;
  HttpOutput Refuse(const ClientRequest& request, int status, const std::string& reason) override;
  std::unique_ptr<Responder> Handle(ClientRequest request, Waker waker) override;

 private:
  Exchange Begin(const ClientRequest& request);
  HttpOutput Get(const Exchange& exchange, std::string_view path) const;

  Service& service_;
  Guard guard_;
  std::string source_;
  ResponseCounts counts_;
  // Long bodies have their own queue, so that they do not hold up the usual ones.
  WorkQueue readers_, long_readers_;
};

}  // namespace deltafin::server
