#pragma once

#include <boost/asio/ip/tcp.hpp>
#include <boost/beast/core/flat_buffer.hpp>
#include <boost/beast/http/parser.hpp>
#include <boost/beast/http/string_body.hpp>
#include <chrono>

#include "server/http/http.h"

namespace deltafin::server {

// The state that a server's connections share.
struct HttpSharedState {
  HttpLimits limits;
  HttpHandler* handler = nullptr;
  BytePool bodies{limits.BytesOfAllBodies(/*is_small=*/true)};
  bool is_stopping = false;
};

// One client's requests, one after the other. Its pending operations keep it alive.
class Connection : public std::enable_shared_from_this<Connection> {
 public:
  Connection(boost::asio::ip::tcp::socket socket, HttpSharedState& shared)
      : socket_(std::move(socket)), shared_(shared) {}

  void ReadHead();
  void Refuse(int status, const std::string& reason);
  // Enforces the deadline and polls the responder. The server calls it each second.
  void Tick();
  void Close();

  bool is_open() const { return socket_.is_open(); }
  bool is_idle() const { return stage_ == Stage::kHead || stage_ == Stage::kClosing; }

 private:
  using Clock = std::chrono::steady_clock;
  using ErrorCode = boost::system::error_code;
  enum class Stage { kHead, kBody, kResponse, kClosing };

  void OnHead(const ErrorCode& error, size_t head_bytes);
  void ReadBody();
  void OnBody(const ErrorCode& error);
  void OnBadRequest(const ErrorCode& error);
  void Handle();
  void RespondAndClose(HttpOutput output);
  void Pump();
  void Send(HttpOutput output);
  std::string FormatHead(const HttpHead& head, std::optional<size_t> length);
  void Write();
  void OnWritten();
  void WatchForDisconnect();
  void SetDeadline(size_t seconds) { deadline_ = Clock::now() + std::chrono::seconds(seconds); }

  boost::asio::ip::tcp::socket socket_;
  HttpSharedState& shared_;
  Stage stage_ = Stage::kHead;
  Clock::time_point deadline_ = Clock::time_point::max();

  boost::beast::flat_buffer buffer_;
  std::optional<boost::beast::http::request_parser<boost::beast::http::string_body>> parser_;
  ClientRequest request_;
  Clock::time_point body_start_;

  std::unique_ptr<Responder> responder_;
  std::string output_;
  size_t written_ = 0;
  bool keeps_alive_ = false;
  bool is_http11_ = false;
  bool wants_body_ = true;
  bool is_chunked_ = false;
  bool is_last_ = false;
  bool is_watching_ = false;
};

}  // namespace deltafin::server
