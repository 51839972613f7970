#include "base/error.h"

#include <cstdio>
#include <cstdlib>
#include <system_error>

namespace deltafin {

std::optional<ErrorKind> KindOfError(const std::exception_ptr& failure) try {
  if (failure) std::rethrow_exception(failure);
  return std::nullopt;
} catch (const Error& error) {
  return error.kind();
} catch (...) {
  return std::nullopt;
}

std::string DescribeErrno(int number) { return std::generic_category().message(number); }

void AbortOnBrokenInvariant(const char* condition, const char* file, int line) {
  std::fprintf(stderr, "deltafin: this is a bug: %s:%d: expected %s\n", file, line, condition);
  std::abort();
}

}  // namespace deltafin
