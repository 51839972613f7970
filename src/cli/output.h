#pragma once

#include <cstdio>
#include <filesystem>
#include <string_view>

namespace deltafin {

// Writes to stdout at once. Throws kIo.
void PrintResult(std::string_view text);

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

}  // namespace deltafin
