#pragma once

#include <optional>
#include <string>
#include <vector>

#include "engine/engine.h"
#include "text/reply.h"

namespace deltafin {

struct RunReport {
  std::vector<TokenId> prompt;  // With one placeholder for each image.
  size_t prompt_rows = 0;
  Sampling sampling;
  Outcome outcome;
  std::string text;
  std::optional<Reply> message;  // Of a chat.
  FinishReason finish_reason = FinishReason::kLength;
  EngineStats engine;
  double load_s = 0;
  double generate_s = 0;
  size_t peak_ram_bytes = 0;
};

// What --json prints.
std::string FormatAsJson(const RunReport& report);
// What --stats prints.
std::string FormatStatistics(const RunReport& report);
// Two of its lines.
std::string DescribePrompt(size_t tokens, const Outcome& outcome);
std::string DescribeDecoding(const Outcome& outcome);

}  // namespace deltafin
