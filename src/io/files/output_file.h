#pragma once

#include <cstdio>
#include <filesystem>
#include <string_view>

#include "base/timeline.h"

namespace deltafin::io {

// A file or a pipe that a flag names. It is opened early, so that a bad path fails before the slow
// work, but what it held is kept until the first write.
class OutputFile {
 public:
  explicit OutputFile(std::filesystem::path path);
  OutputFile(const OutputFile&) = delete;
  OutputFile& operator=(const OutputFile&) = delete;
  ~OutputFile() { std::fclose(file_); }

  void Write(std::string_view bytes);
  void Flush();

 private:
  [[noreturn]] void FailToWrite() const;

  std::filesystem::path path_;
  std::FILE* file_;
  bool is_emptied_ = false;
};

// Records a timeline into an OutputFile while it lives.
class TimelineFile {
 public:
  explicit TimelineFile(std::filesystem::path path)
      : file_(std::move(path)), timeline_([this](std::string_view text) { file_.Write(text); }) {}

  // Throws kIo if any of it could not be written.
  void Finish() {
    timeline_.Finish();
    file_.Flush();
  }

 private:
  OutputFile file_;
  Timeline timeline_;
};

}  // namespace deltafin::io
