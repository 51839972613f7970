#include "cli/terminal/output.h"

#include <cerrno>
#include <cstdio>

#include "base/fail.h"

namespace deltafin::cli {

void PrintResult(std::string_view text) {
  if (std::fwrite(text.data(), 1, text.size(), stdout) != text.size() || std::fflush(stdout) != 0) {
    Fail(ErrorKind::kIo, "cannot write the result: {}", DescribeErrno(errno));
  }
}

}  // namespace deltafin::cli
