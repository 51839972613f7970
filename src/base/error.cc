#include "base/error.h"

#include <cstdio>
#include <cstdlib>
#include <system_error>

namespace deltafin {

std::string DescribeErrno(int number) { return std::generic_category().message(number); }

void AbortOnBrokenInvariant(const char* condition, const char* file, int line) {
  std::fprintf(stderr, "deltafin: this is a bug: %s:%d: expected %s\n", file, line, condition);
  std::abort();
}

}  // namespace deltafin
