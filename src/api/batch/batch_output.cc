#include "api/batch/batch_output.h"

#include <map>

#include "base/fail.h"
#include "io/files/private_files.h"
#include "text/json/json_field.h"
#include "text/json/json_reader.h"
#include "text/text_file.h"
#include "text/utf8.h"

namespace deltafin::api {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kIdPrefix = "batch_req_";
constexpr std::string_view kLineStart = R"({"id": "batch_req_)";

// A link in /dev, such as /dev/stdout, leads to a file that is not ours to continue.
bool IsStream(const fs::path& path) {
  std::error_code ignored;
  const fs::file_status status = fs::status(path, ignored);
  if (!fs::exists(status)) return false;
  const fs::path folder = fs::absolute(path, ignored).lexically_normal().parent_path();
  return !fs::is_regular_file(status) || folder == "/dev" || folder == "/dev/fd";
}

bool IsCutShort(std::string_view line) {
  return (line.starts_with(kLineStart) || kLineStart.starts_with(line)) && !text::IsValidJson(line);
}

std::string_view CodeOf(const Error& error) {
  if (error.kind() == ErrorKind::kOutOfMemory) return "context_length_exceeded";
  if (error.kind() == ErrorKind::kUnsupported) return "unsupported";
  return error.kind() == ErrorKind::kInvalidInput ? "invalid_request" : "server_error";
}

}  // namespace

BatchOutput::BatchOutput(fs::path path, std::span<const BatchLine> lines, ModelFamily family)
    : path_(std::move(path)), family_(family) {
  if (IsStream(path_)) {
    pipe_.emplace(path_);
    return;
  }
  std::error_code ignored;
  is_new_ = !fs::exists(path_, ignored);
  Open();
  const std::string old = io::ReadWholeFile(path_, SIZE_MAX);
  if (const std::string kept = KeepResults(old, lines); kept != old) {
    io::ReplaceUsersFile(path_, kept);
    Open();
  }
}

void BatchOutput::Open() {
  if (file_.emplace(io::File::OpenToUpdate(path_)).TryToLock()) return;
  Fail(ErrorKind::kIo, "another batch is writing {}; let it finish, or name another --output",
       path_.string());
}

std::string BatchOutput::KeepResults(std::string_view old, std::span<const BatchLine> lines) {
  std::map<std::string_view, const BatchLine*> by_custom_id;
  for (const BatchLine& line : lines) {
    if (line.custom_id && !line.error) by_custom_id.emplace(*line.custom_id, &line);
  }
  std::string kept;
  for (size_t number = 1; !old.empty(); ++number) {
    const std::string_view raw = old.substr(0, old.find('\n'));
    const bool is_unfinished = raw.size() == old.size();
    old.remove_prefix(std::min(raw.size() + 1, old.size()));
    if (raw.find_first_not_of(" \t\r") == std::string_view::npos ||
        (is_unfinished && IsCutShort(raw)))
      continue;

    std::string id, custom_id, model;
    try {
      const text::JsonValue root = text::ParseJson(text::DecodeText(raw, "it"), "it");
      const text::JsonField result(root);
      id = result["id"].String();
      if (!id.starts_with(kIdPrefix)) result["id"].Refuse("a batch request's");
      if (result["error"].present() && result["error"]["line"].present()) continue;
      custom_id = result["custom_id"].String();
      const text::JsonField body = result["response"]["body"];
      if (body.Is(text::JsonValue::Type::kObject)) model = body["model"].StringOrEmpty();
    } catch (const Error&) {
      Fail(ErrorKind::kInvalidInput,
           "{} exists, and its line {} is not the result of a batch; name another --output",
           path_.string(), number);
    }
    if ((model == ModelName(ModelFamily::kK31)) != (family_ == ModelFamily::kK31)) {
      Fail(ErrorKind::kInvalidInput,
           "line {} of {} is not a result of {}; name another --output, or give --model the model "
           "that began it",
           number, path_.string(), NameOf(family_));
    }
    id.erase(0, kIdPrefix.size());
    if (const auto asked = by_custom_id.find(custom_id);
        asked != by_custom_id.end() && asked->second->id != id) {
      Fail(ErrorKind::kInvalidInput,
           "line {} of {} answers another request with the `custom_id` {}; remove that line, or "
           "name another --output",
           number, path_.string(), text::QuoteJson(custom_id));
    }
    answered_.insert(id);
    kept.append(raw) += '\n';
  }
  return kept;
}

void BatchOutput::WriteResult(const BatchLine& line, std::string_view body,
                              const ApiRequest& request) {
  text::JsonValue headers = text::JsonObject();
  for (const auto& [name, value] : request.headers) headers.Set(name, text::JsonString(value));
  Write(
      line,
      fmt::format(
          R"({{"status_code": 200, "request_id": "req_{}", {}"body": {}}})", line.id,
          headers.keys.empty() ? "" : fmt::format(R"("headers": {}, )", text::SpacedJson(headers)),
          body),
      "null");
  if (file_) file_->Sync();
}

void BatchOutput::WriteError(const BatchLine& line, const Error& error) {
  text::Utf8Stream valid;
  std::string message = valid.Push(error.what());
  message += valid.Finish();
  Write(line, "null",
        fmt::format(R"({{"code": "{}", "message": {}, "line": {}}})", CodeOf(error),
                    text::QuoteJson(message), line.number));
}

void BatchOutput::Write(const BatchLine& line, std::string_view response, std::string_view error) {
  const std::string text = fmt::format(
      R"({}{}", "custom_id": {}, "response": {}, "error": {}}}{})", kLineStart, line.id,
      line.custom_id ? text::QuoteJson(*line.custom_id) : "null", response, error, '\n');
  if (file_) file_->Write(file_->Size(), std::as_bytes(std::span(text)));
  if (pipe_) {
    pipe_->Write(text);
    pipe_->Flush();
  }
}

}  // namespace deltafin::api
