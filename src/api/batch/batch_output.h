#pragma once

#include <filesystem>
#include <optional>
#include <set>
#include <span>
#include <string>

#include "api/batch/batch_input.h"
#include "api/model_name.h"
#include "io/files/file.h"
#include "io/files/output_file.h"

namespace deltafin::api {

// The results of a batch, a line at a time. A file that exists is continued: its results stay, and
// its error lines go, since those lines are tried again. A pipe is only written to.
class BatchOutput {
 public:
  // Throws, and leaves the file as it is, if it is not a batch's output, is in use, answers
  // another request under a `custom_id` of `lines`, or has results of another model than `family`.
  BatchOutput(std::filesystem::path path, std::span<const BatchLine> lines, ModelFamily family);

  ModelFamily family() const { return family_; }
  bool is_resumable() const { return file_.has_value(); }
  bool is_new() const { return is_new_; }
  bool HasResultOf(const BatchLine& line) const { return answered_.contains(line.id); }

  void WriteResult(const BatchLine& line, std::string_view body, const ApiRequest& request);
  void WriteError(const BatchLine& line, const Error& error);

 private:
  void Open();
  std::string KeepResults(std::string_view old, std::span<const BatchLine> lines);
  void Write(const BatchLine& line, std::string_view response, std::string_view error);

  std::filesystem::path path_;
  ModelFamily family_;
  bool is_new_ = true;
  std::optional<io::File> file_;
  std::optional<io::OutputFile> pipe_;
  std::set<std::string> answered_;
};

}  // namespace deltafin::api
