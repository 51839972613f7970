#pragma once

// Measurements in a process of their own, which starts cold and may crash or hang. The child is
// spawned, since neither Apple's frameworks nor CUDA survive a fork without exec.

#include <functional>
#include <memory>
#include <nlohmann/json.hpp>
#include <optional>
#include <string>

#include "base/error.h"
#include "io/files/file.h"
#include "measure/child/invocation.h"

namespace deltafin::measure {

struct ChildTask {
  nlohmann::ordered_json request;
  std::shared_ptr<io::File> file;  // For the child to read. It need not have a name.
  // The child is killed after this long. Time for which the machine sleeps does not count.
  std::optional<double> limit_s;
  bool captures_output = false;  // Otherwise the child shares this process's stdout and stderr.
};

struct ChildOutcome {
  // Throws the failure, if there was one.
  const nlohmann::ordered_json& RequireResult() const;

  nlohmann::ordered_json result;  // The last that the child sent, even if it then failed.
  std::optional<Error> failure;   // What it threw, or how it ended.
  std::string output;
};

// Returns when the child has ended. A child ends with its parent, however that ends. One thread
// at a time may start processes.
ChildOutcome RunChild(const Invocation& invocation, const ChildTask& task);

// A child's view of its parent.
class Parent {
 public:
  // Runs `work`, which must call Finish, and sends the parent what it throws. Throws kUsage if no
  // parent is at that socket.
  [[noreturn]] static void Serve(int socket, const std::function<void(const Parent&)>& work);

  const nlohmann::ordered_json& request() const { return request_; }
  const std::shared_ptr<io::File>& file() const { return file_; }

  // Sends the result so far.
  void Update(const nlohmann::ordered_json& result) const;
  // Sends the result and ends the process, without the time that freeing a model would take.
  [[noreturn]] void Finish(const nlohmann::ordered_json& result) const;

 private:
  explicit Parent(int socket) : socket_(socket) {}
  void Send(const nlohmann::ordered_json& message) const;

  int socket_;
  nlohmann::ordered_json request_;
  std::shared_ptr<io::File> file_;
};

}  // namespace deltafin::measure
