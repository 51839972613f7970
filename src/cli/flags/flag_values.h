#pragma once

// Reads the values of flags. Each function throws kUsage, saying what is allowed.

#include <cstdint>
#include <string>
#include <utility>
#include <vector>

#include "base/token.h"
#include "draft/options.h"
#include "hub/repository.h"
#include "io/disk/drive_choice.h"
#include "open/expert_form.h"
#include "tensor/layer_shapes.h"
#include "tensor/spine_form.h"
#include "text/chat/chat_request.h"

namespace deltafin::cli {

uint64_t ParseCount(const std::string& text, uint64_t least, uint64_t most);
double ParseNumber(const std::string& text, double least, double most);
// Any 64-bit number; a negative one stands for its bit pattern.
uint64_t ParseSeed(const std::string& text);
// Ids separated by commas or blanks, with or without the brackets that `tokenize` prints.
std::vector<TokenId> ParseIds(const std::string& text);
text::ReasoningEffort ParseEffort(const std::string& text);
SpineForm ParseSpineForm(const std::string& text);
ExpertChoice ParseExpertChoice(const std::string& text);
ModelFamily ParseArch(const std::string& text);
CacheType ParseCacheType(const std::string& text);
draft::DraftMode ParseDraftMode(const std::string& text);
// Probabilities from 0 to 1, separated by commas.
std::vector<double> ParseChances(const std::string& text);
// DIR or DIR:GBPS.
io::DriveChoice ParseDrive(const std::string& text);
// In GB/s.
double ParseRate(const std::string& text);
// Rates in GB/s, separated by commas.
std::vector<double> ParseRates(const std::string& text);
// A size other than 0.
size_t ParseBudget(const std::string& text);
// Budgets, separated by commas.
std::vector<size_t> ParseBudgets(const std::string& text);
// True for "auto", and false for "off".
bool ParseCpuShare(const std::string& text);
// A share from 0 to 1: "0.2", "20%", "none" or "full".
double ParseShare(const std::string& text);
// A size, or "none", which gives kNoCap.
uint64_t ParseCap(const std::string& text);
// NAME=REPOSITORY.
std::pair<std::string, hub::RepositoryChoice> ParseCompanion(const std::string& text);

}  // namespace deltafin::cli
