#pragma once

#include <optional>
#include <string>
#include <vector>

#include "engine/engine.h"
#include "text/reply/reply.h"

namespace deltafin::cli {

struct RunReport {
  std::vector<TokenId> prompt;  // Has one placeholder for each image.
  size_t prompt_rows = 0;
  Sampling sampling;
  GenerateResult result;
  std::string text;
  std::optional<text::Reply> message;  // Of a chat.
  text::FinishReason finish_reason = text::FinishReason::kLength;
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
