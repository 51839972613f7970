#include "server/reading.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/system/machine.h"
#include "server/request_sizes.h"
#include "text/json/json_reader.h"
#include "text/text_file.h"

namespace deltafin::server {
namespace {

constexpr size_t kMostJsonValues = 2'000'000;
constexpr size_t kBytesForSchemas = 2 * text::grammar::WorkBudget::kMostSteps;

}  // namespace

Reading::Reading(const ClientRequest& request, const Client& client, Service& service)
    : request_(request),
      values_(CountJsonValues(request.body)),
      lease_(service.reading_pool()),
      intake_{client} {
  if (const std::string_view coding = request.Header("content-encoding");
      !coding.empty() && coding != "identity") {
    throw api::ApiError(415, "the body is compressed; send it without a Content-Encoding");
  }
  if (values_ > kMostJsonValues)
    throw api::ApiError(400, fmt::format("the request has more than {} values", kMostJsonValues));
  const size_t capacity = service.reading_pool().capacity();
  const size_t needed = BytesToRead(request.body.size(), values_,
                                    request.path == api::kCompletionsApi.path, service.context());
  lease_.GrowWhenSpare(std::min(needed + std::max(kBytesForSchemas, capacity / 3), capacity));
  intake_.has_borrowed = needed > capacity;
  if (intake_.has_borrowed) loan_ = service.Borrow(needed - capacity);
  // The parsed JSON is freed by the time that schemas are compiled and images are decoded.
  intake_.spare_bytes = std::max(lease_.bytes(), needed) - needed / 2;
  // Anthropic's SDK names an end user in a header.
  intake_.client.name += request.Header("anthropic-user-profile-id");
}

// Each thread has its own heap, so memory that this one has freed would not serve the next.
Reading::~Reading() { ReturnFreedMemory(); }

api::ApiRequest Reading::Parse(api::ApiRequest (*parse)(const text::JsonField& body)) const {
  const text::JsonValue body =
      text::ParseJson(text::DecodeText(request_.body, "the request"), "the request", values_);
  return parse(text::JsonField(body));
}

}  // namespace deltafin::server
