#pragma once

#include <filesystem>
#include <optional>
#include <string>

#include "text/tokenizer/tokenizer.h"

namespace deltafin::cli {

// The folder that --model means, else $DELTAFIN_ROOT, else the user's store if there is one.
std::optional<std::filesystem::path> FindModelIfAny(const std::optional<std::string>& flag);
// FindModelIfAny, but throws kNotFound if there is no model.
std::filesystem::path FindModel(const std::optional<std::string>& flag);
// The store that --model means, with the same defaults. It need not exist yet.
std::filesystem::path FindStore(const std::optional<std::string>& flag);
// The folder of that name, or the bundled miniature's for "mini".
std::filesystem::path FindCheckpoint(const std::string& name);

// FindStore, but throws kNotFound unless a store is there.
std::filesystem::path FindExistingStore(const std::optional<std::string>& flag);

// The first tokenizer file that is absent from `files`, a folder that FindModelFiles gave.
std::optional<std::string> FindMissingTokenizerFile(const std::filesystem::path& files);
// Throws kNotFound if the model has no tokenizer.
text::Tokenizer LoadTokenizer(const std::filesystem::path& model);

}  // namespace deltafin::cli
