#include "api/batch/batch_journal.h"

#include <fmt/ranges.h>

#include <sstream>

#include "base/console.h"
#include "base/fail.h"
#include "io/checksum/checksum.h"
#include "io/files/private_files.h"

namespace deltafin::api {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kMagic = "deltafin-batch ";

std::string FirstLine(uint64_t signature, std::string_view rest) {
  return fmt::format("{}1 {:016x} {:016x}\n", kMagic, signature, io::Checksum(rest));
}

}  // namespace

BatchJournal BatchJournal::Load(const fs::path& path, uint64_t signature) {
  BatchJournal journal = {signature};
  if (std::error_code error; !fs::exists(path, error)) {
    if (!error) return journal;
    Fail(ErrorKind::kIo, "cannot keep the batch's progress in {}: {}; name another --output",
         path.string(), error.message());
  }
  const std::string text = io::ReadWholeFile(path, SIZE_MAX);
  if (!text.starts_with(kMagic)) {
    Fail(ErrorKind::kInvalidInput,
         "{} exists, and the batch needs that name; move it, or name another --output",
         path.string());
  }
  const std::string rest = text.substr(text.find('\n') + 1);
  if (!text.starts_with(FirstLine(signature, rest))) {
    Notice(
        fmt::format("{} is damaged, or of other weights, arithmetic or flags, so unfinished "
                    "replies begin again",
                    path.string()));
    return journal;
  }
  std::istringstream lines(rest);
  for (std::string line; std::getline(lines, line);) {
    std::istringstream words(line);
    std::string id;
    size_t choice = 0;
    words >> id >> choice;
    Entry& entry = journal.entries[{id, choice}];
    words >> entry.seed;
    for (TokenId token = 0; words >> token;) entry.tokens.push_back(token);
  }
  return journal;
}

void BatchJournal::Save(const fs::path& path) const {
  std::string rest;
  for (const auto& [key, entry] : entries) {
    if (!entry.tokens.empty())
      rest += fmt::format("{} {} {} {}\n", key.first, key.second, entry.seed,
                          fmt::join(entry.tokens, " "));
  }
  if (std::error_code ignored; rest.empty()) {
    fs::remove(path, ignored);
  } else {
    io::ReplaceUsersFile(path, FirstLine(signature, rest) + rest);
  }
}

}  // namespace deltafin::api
