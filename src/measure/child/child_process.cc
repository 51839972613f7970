// Parent and child share a socket, on which each message is a line of JSON.

#include "measure/child/child_process.h"

#include <fcntl.h>
#include <poll.h>
#include <spawn.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <csignal>
#include <cstdio>
#include <cstring>
#include <sstream>
#include <thread>
#include <utility>

#include "base/fail.h"
#include "base/sizes.h"
#include "base/stopwatch.h"
#include "base/strings.h"
#include "base/system/machine.h"

extern char** environ;  // macOS declares it in no header.

namespace deltafin::measure {
namespace {

using nlohmann::ordered_json;

// A child's first argument, which ends with the number of its socket.
constexpr std::string_view kChildFlag = "--measuring-child=";
constexpr int kTickMs = 50;
// A longer tick means that the machine slept, or that the processes were suspended.
constexpr double kLongestTickSeconds = 1;
// A process that is stuck in a driver may not even die.
constexpr double kDyingSeconds = 10;
constexpr size_t kMostOutputBytes = kMiB;

class Descriptor {
 public:
  Descriptor() = default;
  // Duplicates `original` to a number that is not a standard stream's, even if one is closed.
  Descriptor(int original, bool is_inherited)
      : number_(fcntl(original, is_inherited ? F_DUPFD : F_DUPFD_CLOEXEC, STDERR_FILENO + 1)) {
    if (number_ < 0) Fail(ErrorKind::kIo, "cannot start a process: {}", DescribeErrno(errno));
  }
  Descriptor(Descriptor&& other) noexcept : number_(std::exchange(other.number_, -1)) {}
  Descriptor& operator=(Descriptor&& other) noexcept {
    std::swap(number_, other.number_);
    return *this;
  }
  ~Descriptor() {
    if (is_open()) close(number_);
  }

  int number() const { return number_; }
  bool is_open() const { return number_ >= 0; }

 private:
  int number_ = -1;
};

struct Channel {
  Descriptor ours;  // It never blocks.
  Descriptor theirs;
};

Channel MakeChannel() {
  std::array<int, 2> ends;
  if (socketpair(AF_UNIX, SOCK_STREAM, 0, ends.data()) != 0)
    Fail(ErrorKind::kIo, "cannot start a process: {}", DescribeErrno(errno));
  Channel channel = {{ends[0], false}, {ends[1], true}};
  for (const int end : ends) close(end);
  fcntl(channel.ours.number(), F_SETFL, O_NONBLOCK);
  return channel;
}

std::string ToLine(const ordered_json& message) {
  return message.dump(-1, ' ', false, ordered_json::error_handler_t::replace) + '\n';
}

// Appends one read to `text`, and returns false at the end of the stream.
bool ReceiveSome(int socket, std::string& text) {
  std::array<char, 16 * kKiB> buffer;
  const ssize_t got = read(socket, buffer.data(), buffer.size());
  if (got > 0) text.append(buffer.data(), got);
  return got > 0 || (got < 0 && (errno == EINTR || errno == EAGAIN));
}

// Removes what one call sends from `text`, and returns false if the other end is closed.
bool SendSome(int socket, std::string_view& text) {
  const ssize_t sent = send(socket, text.data(), text.size(), MSG_NOSIGNAL);
  if (sent > 0) text.remove_prefix(sent);
  return sent >= 0 || errno == EINTR || errno == EAGAIN;
}

pid_t Spawn(const Invocation& invocation, const Descriptor& socket, const Descriptor& output) {
  std::vector<std::string> words = {ProgramPath().string(),
                                    fmt::format("{}{}", kChildFlag, socket.number())};
  words.insert(words.end(), invocation.arguments.begin(), invocation.arguments.end());
  std::vector<char*> argv(words.size() + 1);
  for (size_t i = 0; i < words.size(); ++i) argv[i] = words[i].data();
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  for (const int stream : {STDOUT_FILENO, STDERR_FILENO}) {
    if (output.is_open()) posix_spawn_file_actions_adddup2(&actions, output.number(), stream);
  }
  std::fflush(nullptr);
  pid_t child = 0;
  const int error = posix_spawn(&child, argv[0], &actions, nullptr, argv.data(), environ);
  posix_spawn_file_actions_destroy(&actions);
  if (error != 0) Fail(ErrorKind::kIo, "cannot start {}: {}", words[0], DescribeErrno(error));
  return child;
}

class RunningChild {
 public:
  RunningChild(const Invocation& invocation, const ChildTask& task) {
    Channel control = MakeChannel();
    Channel output = task.captures_output ? MakeChannel() : Channel();
    const Descriptor file = task.file ? Descriptor(task.file->descriptor(), true) : Descriptor();
    request_ = ToLine({{"request", task.request}, {"file", file.number()}});
    unsent_ = request_;
    id_ = Spawn(invocation, control.theirs, output.theirs);
    control_ = std::move(control.ours);
    output_socket_ = std::move(output.ours);
  }

  // The child's status, or nothing if it is still there after `limit_s`.
  std::optional<int> Await(std::optional<double> limit_s) {
    for (double waited_s = 0; !limit_s || waited_s < *limit_s;) {
      const Stopwatch tick;
      Exchange(kTickMs);
      if (int status = 0; waitpid(id_, &status, WNOHANG) != 0) {
        // The end of the streams may never come, if the child has left a process behind.
        for (const Stopwatch draining; draining.seconds() < kDyingSeconds;) {
          if (!Exchange(0)) break;
        }
        return status;
      }
      waited_s += std::min(tick.seconds(), kLongestTickSeconds);
    }
    return std::nullopt;
  }

  void Kill() {
    kill(id_, SIGKILL);
    Await(kDyingSeconds);
  }

  const std::string& messages() const { return messages_; }
  const std::string& output() const { return output_; }

 private:
  // Returns whether anything was ready within the time.
  bool Exchange(int timeout_ms) {
    const auto events = static_cast<short>(unsent_.empty() ? POLLIN : POLLIN | POLLOUT);
    std::array<pollfd, 2> sockets = {
        {{control_.number(), events, 0}, {output_socket_.number(), POLLIN, 0}}};
    if (poll(sockets.data(), sockets.size(), timeout_ms) <= 0) return false;
    if (!unsent_.empty() && !SendSome(control_.number(), unsent_)) unsent_ = {};
    if (sockets[0].revents != 0 && !ReceiveSome(control_.number(), messages_)) control_ = {};
    if (sockets[1].revents != 0 && !ReceiveSome(output_socket_.number(), output_))
      output_socket_ = {};
    // The first and the last words of a driver that never stops talking tell the most.
    if (output_.size() > kMostOutputBytes)
      output_.replace(kMostOutputBytes / 4, kMostOutputBytes / 2, "\n[...]\n");
    return true;
  }

  pid_t id_ = 0;
  Descriptor control_, output_socket_;
  std::string request_;
  std::string_view unsent_;
  std::string messages_, output_;
};

std::string DescribeEnd(int status) {
  if (!WIFSIGNALED(status)) return fmt::format("exited with {} and no result", WEXITSTATUS(status));
  const int signal = WTERMSIG(status);
  return fmt::format("was ended by signal {} ({}){}", signal, strsignal(signal),
                     signal == SIGKILL ? "; memory may have run out" : "");
}

// Only Linux can ask for a signal at a parent's death, but its socket closes on every system.
void EndWithParent(int socket) {
  std::thread([socket] {
    for (std::string nothing; ReceiveSome(socket, nothing);) continue;
    _exit(1);
  }).detach();
}

}  // namespace

Invocation Invocation::Parse(int argc, const char* const* argv) {
  Invocation invocation;
  for (int i = 1; i < argc; ++i) {
    std::string_view word = argv[i];
    if (int socket = 0; i == 1 && Consume(word, kChildFlag) && ParseInteger(word, socket)) {
      invocation.parent_socket = socket;
    } else {
      invocation.arguments.emplace_back(argv[i]);
    }
  }
  return invocation;
}

const ordered_json& ChildOutcome::RequireResult() const {
  if (failure) throw Error(*failure);
  return result;
}

ChildOutcome RunChild(const Invocation& invocation, const ChildTask& task) {
  RunningChild child(invocation, task);
  const std::optional<int> status = child.Await(task.limit_s);
  if (!status) child.Kill();

  ChildOutcome outcome = {.output = child.output()};
  outcome.failure.emplace(
      ErrorKind::kIo,
      "a measuring process " + (status ? DescribeEnd(*status)
                                       : fmt::format("was stopped at its time limit of {:g} s",
                                                     task.limit_s.value_or(0))));
  std::istringstream lines(child.messages());
  // A line without its end was cut off by the child's death.
  for (std::string line; std::getline(lines, line) && !lines.eof();) {
    const ordered_json message = ordered_json::parse(line);
    if (message.contains("error")) {
      outcome.failure.emplace(message["kind"].get<ErrorKind>(),
                              message["error"].get<std::string>());
      break;
    }
    outcome.result = message["result"];
    if (message["is_last"].get<bool>()) outcome.failure.reset();
  }
  return outcome;
}

void Parent::Serve(int socket, const std::function<void(const Parent&)>& work) {
  std::string line;
  while (!line.ends_with('\n') && ReceiveSome(socket, line)) continue;
  const ordered_json message = ordered_json::parse(line, nullptr, false);
  if (!message.contains("request") || !message.contains("file"))
    Fail(ErrorKind::kUsage, "{}N is only for the processes that Deltafin starts", kChildFlag);
  fcntl(socket, F_SETFD, FD_CLOEXEC);
  EndWithParent(socket);

  Parent parent(socket);
  try {
    parent.request_ = message["request"];
    if (const int file = message["file"]; file >= 0) {
      parent.file_ =
          std::make_shared<io::File>(io::File::OpenToRead(fmt::format("/dev/fd/{}", file)));
      close(file);
    }
    work(parent);
  } catch (const std::exception& error) {
    parent.Send({{"error", error.what()},
                 {"kind", KindOfError(std::current_exception()).value_or(ErrorKind::kIo)}});
  }
  std::fflush(nullptr);
  _exit(1);
}

void Parent::Update(const ordered_json& result) const {
  Send({{"result", result}, {"is_last", false}});
}

void Parent::Finish(const ordered_json& result) const {
  Send({{"result", result}, {"is_last", true}});
  std::fflush(nullptr);
  _exit(0);
}

void Parent::Send(const ordered_json& message) const {
  const std::string line = ToLine(message);
  for (std::string_view unsent = line; !unsent.empty();) {
    if (!SendSome(socket_, unsent)) _exit(1);
  }
}

}  // namespace deltafin::measure
