#include "io/files/output_file.h"

#include <cerrno>
#include <utility>

#include "base/fail.h"

namespace deltafin::io {

OutputFile::OutputFile(std::filesystem::path path)
    : path_(std::move(path)), file_(std::fopen(path_.c_str(), "ab")) {
  if (file_ == nullptr) FailToWrite();
}

void OutputFile::Write(std::string_view bytes) {
  if (!std::exchange(is_emptied_, true) && std::filesystem::is_regular_file(path_)) {
    std::filesystem::resize_file(path_, 0);
  }
  if (std::fwrite(bytes.data(), 1, bytes.size(), file_) != bytes.size()) FailToWrite();
}

void OutputFile::Flush() {
  if (std::fflush(file_) != 0) FailToWrite();
}

void OutputFile::FailToWrite() const {
  Fail(ErrorKind::kIo, "cannot write {}: {}", path_.string(), DescribeErrno(errno));
}

}  // namespace deltafin::io
