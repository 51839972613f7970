#pragma once

#include <filesystem>
#include <optional>
#include <string>

#include "text/tokenizer/tokenizer.h"

namespace deltafin::cli {

// The folder that --model means, else $DELTAFIN_ROOT, else the user's store if there is one.
std::optional<std::filesystem::path> FindModelIfAny(const std::optional<std::string>& flag);
// Throws if there is none.
std::filesystem::path FindModel(const std::optional<std::string>& flag);
// The same for a store, which need not exist yet.
std::filesystem::path FindStore(const std::optional<std::string>& flag);
// A folder, or the miniature for "mini".
std::filesystem::path FindCheckpoint(const std::string& name);

// Like FindStore, but throws unless there is one.
std::filesystem::path FindExistingStore(const std::optional<std::string>& flag);

// In the folder of FindModelFiles.
std::optional<std::string> FindMissingTokenizerFile(const std::filesystem::path& files);
// Throws kNotFound if the model has none.
text::Tokenizer LoadTokenizer(const std::filesystem::path& model);

}  // namespace deltafin::cli
