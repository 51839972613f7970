#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <string_view>

#include "format/config/config.h"
#include "text/tokenizer/tokenizer.h"

namespace deltafin::cli {

// As a model's name, the user's store of K3.1, unless a folder of that name exists.
inline constexpr std::string_view kK31Name = "k3.1";

// The Locate functions only work out a path. The Find functions also throw kUsage for another
// engine's install, and say how to import it.

// The folder that --model means, else $DELTAFIN_ROOT, else LocateDefaultModel.
std::optional<std::filesystem::path> LocateModel(const std::optional<std::string>& flag);
// The user's store of K3, else that of K3.1, if there is one.
std::optional<std::filesystem::path> LocateDefaultModel();
// Where the user's store of that model is or would be. Nothing without a home folder.
std::optional<std::filesystem::path> LocateUserStore(ModelFamily family);
// Where an import of K3 goes without --model.
std::optional<std::filesystem::path> LocateStoreForImport();

std::optional<std::filesystem::path> FindModelIfAny(const std::optional<std::string>& flag);
// FindModelIfAny, but throws kNotFound if there is no model.
std::filesystem::path FindModel(const std::optional<std::string>& flag);
// The store that --model means, with the same defaults. It need not exist yet.
std::filesystem::path FindStore(const std::optional<std::string>& flag);
// FindStore, but throws kNotFound unless a store is there.
std::filesystem::path FindExistingStore(const std::optional<std::string>& flag);
std::filesystem::path FindUserStore(ModelFamily family);
// The folder of that name, whatever it holds, or the bundled miniature's for "mini".
std::filesystem::path FindCheckpoint(const std::string& name);

// Whether no model is named, and the user has a store of K3.1 beside the default one.
bool PassesOverK31(const std::optional<std::string>& flag);
void NoteOtherStore();

// Nothing if $DELTAFIN_ROOT is unset or empty.
std::optional<std::string> ReadRootVariable();
// Upstream Deltafin uses the same variable.
bool IsRootVariableForeign();
// Whether the current folder, which is upstream's default, is another engine's install.
bool IsInForeignInstall();

// The first tokenizer file that is absent from `files`, a folder that FindModelFiles gave.
std::optional<std::string> FindMissingTokenizerFile(const std::filesystem::path& files);
// Throws kNotFound if the model has no tokenizer.
text::Tokenizer LoadTokenizer(const std::filesystem::path& model);

}  // namespace deltafin::cli
