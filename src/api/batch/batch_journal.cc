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
constexpr int kVersion = 2;

std::string FirstLine(int version, uint64_t signature, std::string_view rest) {
  return fmt::format("{}{} {:016x} {:016x}\n", kMagic, version, signature, io::Checksum(rest));
}

// `rest` is the text after its first line.
bool IsSoundAndSigned(const std::string& text, std::string_view rest,
                      const JournalSignature& signature) {
  if (text.starts_with(FirstLine(kVersion, signature.value(), rest))) return true;
  uint64_t signed_with = 0;
  std::istringstream(text.substr(kMagic.size())).ignore(2) >> std::hex >> signed_with;
  return text.starts_with(FirstLine(1, signed_with, rest)) &&
         signature.MatchesVersion1(signed_with);
}

}  // namespace

BatchJournal BatchJournal::Load(const fs::path& path, const JournalSignature& signature) {
  BatchJournal journal = {signature.value()};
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
  if (!IsSoundAndSigned(text, rest, signature)) {
    Notice(fmt::format(
        "{} is damaged, or of other weights or flags, so unfinished replies begin again",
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
    io::ReplaceUsersFile(path, FirstLine(kVersion, signature, rest) + rest);
  }
}

}  // namespace deltafin::api
