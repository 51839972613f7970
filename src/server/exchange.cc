#include "server/exchange.h"

#include <fmt/format.h>

#include "base/console.h"
#include "base/sizes.h"

namespace deltafin::server {

HttpHead Exchange::Head(std::string_view content_type) const {
  HttpHead head = head_;
  head.headers.emplace_back("Content-Type", content_type);
  return head;
}

HttpOutput Exchange::Whole(std::string_view content_type, std::string bytes) const {
  return {Head(content_type), std::move(bytes), true};
}

HttpOutput Exchange::Refusal(const api::ApiError& error) const {
  HttpHead head = Head(kJsonType);
  head.status = error.status;
  if (error.status == 401) head.headers.emplace_back("WWW-Authenticate", "Bearer");
  if (error.status == 429 || error.status == 503) head.headers.emplace_back("Retry-After", "10");
  Log(error.status, error.code != nullptr ? error.code : "");
  return {std::move(head), api_->format_error(error), true};
}

void Exchange::Log(int status, std::string_view detail) const {
  Count(status);
  Notice(fmt::format("{} {} in {}{}{}", route_, status, FormatDuration(clock_.seconds()),
                     detail.empty() ? "" : ": ", detail));
}

}  // namespace deltafin::server
