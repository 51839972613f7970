#pragma once

#include <string>
#include <vector>

#include "engine/requests.h"
#include "format/config/config.h"

namespace deltafin::cli {

struct RunReport {
  ModelFamily family = ModelFamily::kK3;
  std::vector<TokenId> prompt;  // Has one placeholder for each image.
  size_t prompt_rows = 0;
  Sampling sampling;
  bool is_chat = false;
  ReplyResult result;
  std::string text;
  EngineStats engine;
  double load_s = 0;
  double generate_s = 0;
  size_t peak_ram_bytes = 0;
};

// What --json prints.
std::string FormatAsJson(const RunReport& report);
// What --stats prints.
std::string FormatStatistics(const RunReport& report);
// The prefill and decode lines of --stats, which chat prints too.
std::string DescribePrompt(size_t tokens, const GenerateResult& result);
std::string DescribeDecoding(const GenerateResult& result);

}  // namespace deltafin::cli
