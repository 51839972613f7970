#pragma once

#include "server/service.h"

namespace deltafin::server {

// Parses one request's body, and holds the memory for that until it is destroyed.
class Reading {
 public:
  // Waits until other readings leave room. Throws an ApiError if the budget lacks it. The request
  // must outlive the reading.
  Reading(const ClientRequest& request, const Client& client, Service& service);
  Reading(const Reading&) = delete;
  Reading& operator=(const Reading&) = delete;
  ~Reading();

  api::ApiRequest Parse(api::ApiRequest (*parse)(const text::JsonField& body)) const;
  const Intake& intake() const { return intake_; }

 private:
  const ClientRequest& request_;
  size_t values_;
  BytePool::Lease lease_;
  std::shared_ptr<void> loan_;
  Intake intake_;
};

}  // namespace deltafin::server
