#pragma once

#include <exception>
#include <optional>
#include <stdexcept>
#include <string>

namespace deltafin {

enum class ErrorKind {
  kUsage,         // A flag or an argument is wrong.
  kInvalidInput,  // A prompt or a request is wrong.
  kNotFound,
  kCorrupt,
  kUnsupported,
  kIo,
  kNetwork,
  kOutOfMemory,
  kDevice,
  kCancelled,
};

// A failure that input or the machine can cause. The message names the thing, the value found and
// the remedy, and is fit to show to a user as it is.
class Error : public std::runtime_error {
 public:
  Error(ErrorKind kind, const std::string& message) : std::runtime_error(message), kind_(kind) {}
  ErrorKind kind() const { return kind_; }

 private:
  ErrorKind kind_;
};

// The kind of the Error that `failure` holds. Nothing if it is null, or holds another exception.
std::optional<ErrorKind> KindOfError(const std::exception_ptr& failure);

// The system's words for an errno value.
std::string DescribeErrno(int number);

[[noreturn]] void AbortOnBrokenInvariant(const char* condition, const char* file, int line);

}  // namespace deltafin

// Aborts on a broken invariant, also in optimised builds. Never use it to check input.
#define DELTAFIN_ASSERT(condition) \
  ((condition) ? void() : ::deltafin::AbortOnBrokenInvariant(#condition, __FILE__, __LINE__))
