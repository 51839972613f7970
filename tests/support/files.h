#pragma once

#include <gtest/gtest.h>

#include <filesystem>
#include <string>
#include <string_view>

namespace deltafin {

// Tests run in the project's root, so that their executables work on any machine with a checkout.
std::filesystem::path GoldenPath(std::string_view name);
std::filesystem::path MiniPath(std::string_view name);
// The whole checkpoint, with its expected outputs. GoldenPath has only what differs from tiny-k3.
std::filesystem::path TinyK31Path();

// A file of the released model, under $DELTAFIN_REFERENCE/k3/real. These are not ours to bundle.
std::filesystem::path ReleasedPath(std::string_view name);

std::string Slurp(const std::filesystem::path& path);
void Spit(const std::filesystem::path& path, std::string_view bytes);

// A new folder, removed with its contents at the end of the scope.
class TempFolder {
 public:
  TempFolder();
  TempFolder(const TempFolder&) = delete;
  TempFolder& operator=(const TempFolder&) = delete;
  ~TempFolder();

  const std::filesystem::path& path() const { return path_; }
  std::filesystem::path operator/(std::string_view name) const { return path_ / name; }

 private:
  std::filesystem::path path_;
};

}  // namespace deltafin

#define SKIP_WITHOUT_RELEASED_FILES()                                    \
  if (!std::filesystem::exists(::deltafin::ReleasedPath("config.json"))) \
  GTEST_SKIP() << "set DELTAFIN_REFERENCE to a folder that holds k3/real"
