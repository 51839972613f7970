#include "text/chat/tool_results.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <ranges>
#include <set>
#include <span>

#include "text/utf8.h"

namespace deltafin::text {
namespace {

constexpr std::string_view kStandInTool = "unknown_tool";
constexpr size_t kQuotedArgumentBytes = 200;

using Messages = std::span<ChatMessage>;

bool IsResult(const ChatMessage& message) { return message.role == ChatRole::kTool; }
bool IsTurn(const ChatMessage& message) { return message.role == ChatRole::kAssistant; }

// The calls by their ids, as the history is walked. Ids may repeat: the latest message that has one
// counts, or for a result that comes ahead of its call, the first.
class CallIndex {
 public:
  explicit CallIndex(Messages messages) {
    for (const ChatMessage& message : std::views::reverse(messages)) Add(message);
  }

  void Add(const ChatMessage& message) {
    for (const ToolCall& call : message.tool_calls) calls_.erase(call.id);
    for (const ToolCall& call : std::views::reverse(message.tool_calls)) {
      if (!call.id.empty()) calls_[call.id].push_back(&call);
    }
  }

  bool Has(const ChatMessage& result) const { return calls_.contains(result.tool_call_id); }

  // Calls of one message that share an id are answered in their order. Null if there is none.
  const ToolCall* Answer(const ChatMessage& result) {
    const auto found = calls_.find(result.tool_call_id);
    if (found == calls_.end()) return nullptr;
    const ToolCall* call = found->second.back();
    if (found->second.size() > 1) found->second.pop_back();
    return call;
  }

 private:
  std::map<std::string_view, std::vector<const ToolCall*>> calls_;  // Each list is last call first.
};

// Whether some calls of these turns can be told apart only by their order.
bool NeedOneOrder(Messages turns) {
  std::set<std::string_view> tools;
  for (const ChatMessage& turn : turns) {
    for (const ToolCall& call : turn.tool_calls) {
      if (call.id.empty() || !tools.insert(call.name).second) return true;
    }
  }
  return false;
}

void AddTurn(ChatMessage more, ChatMessage& turn) {
  if (!turn.reasoning.empty() && !more.reasoning.empty()) turn.reasoning += "\n\n";
  turn.reasoning += more.reasoning;
  if (!turn.content.empty() && !more.content.empty()) turn.content.push_back({"\n\n"});
  std::ranges::move(more.content, std::back_inserter(turn.content));
  std::ranges::move(more.tool_calls, std::back_inserter(turn.tool_calls));
}

// Merges assistant messages in a row if NeedOneOrder() says so. System messages among them go
// first.
void MergeSplitTurns(std::vector<ChatMessage>& messages) {
  const auto ends_row = [](const ChatMessage& message) {
    return !IsTurn(message) && message.role != ChatRole::kSystem;
  };
  std::vector<ChatMessage> merged;
  for (auto next = messages.begin(); next != messages.end();) {
    const Messages row(next,
                       IsTurn(*next) ? std::find_if(next, messages.end(), ends_row) : next + 1);
    next += std::ssize(row);
    // The last messages have no results to be put in order, and one may be being continued.
    if (next == messages.end() || std::ranges::count_if(row, IsTurn) < 2 || !NeedOneOrder(row)) {
      std::ranges::move(row, std::back_inserter(merged));
      continue;
    }
    ChatMessage turn = {.role = ChatRole::kAssistant, .name = row.front().name};
    for (ChatMessage& message : row) {
      if (IsTurn(message)) {
        AddTurn(std::move(message), turn);
      } else {
        merged.push_back(std::move(message));
      }
    }
    merged.push_back(std::move(turn));
  }
  messages = std::move(merged);
}

class ResultArranger {
 public:
  explicit ResultArranger(Messages messages) : messages_(messages), index_(messages) {}

  std::vector<ChatMessage> Arrange() && {
    std::span<const ToolCall> latest;
    for (auto next = messages_.begin(); next != messages_.end();) {
      if (IsResult(*next)) {
        const auto end = std::find_if(next, messages_.end(), IsTurn);
        ArrangeAfter(latest, {next, end});
        next = end;
        continue;
      }
      if (IsTurn(*next)) latest = next->tool_calls;
      index_.Add(*next);
      for (const ToolCall& call : next->tool_calls) ++calls_by_tool_[call.name];
      // Moving a message leaves its calls where they are.
      arranged_.push_back(std::move(*next++));
    }
    return std::move(arranged_);
  }

 private:
  // `stretch` begins with a result, and ends before the next turn.
  void ArrangeAfter(std::span<const ToolCall> latest, Messages stretch) {
    std::map<const ToolCall*, ChatMessage*> answers;
    for (const ToolCall& call : latest) answers[&call] = nullptr;
    std::vector<ChatMessage*> late, unpaired;
    for (ChatMessage& result : stretch) {
      if (!IsResult(result)) continue;
      const ToolCall* call = index_.Answer(result);
      if (call == nullptr) {
        unpaired.push_back(&result);
        continue;
      }
      result.name = call->name;
      if (const auto slot = answers.find(call); slot != answers.end() && slot->second == nullptr) {
        slot->second = &result;
      } else {
        late.push_back(&SayWhichCall(*call, result));
      }
    }
    PairByPosition(answers, unpaired);
    AddInOrder(answers, late);
    for (ChatMessage* result : late) Add(std::move(*result));
    for (ChatMessage* result : unpaired) Add(std::move(*result));
    for (ChatMessage& other : stretch) {
      if (!IsResult(other)) arranged_.push_back(std::move(other));
    }
  }

  ChatMessage& SayWhichCall(const ToolCall& call, ChatMessage& result) {
    if (calls_by_tool_[call.name] <= 1) return result;
    const std::string quoted = Utf8Prefix(call.arguments, kQuotedArgumentBytes);
    result.content.insert(result.content.begin(),
                          {fmt::format("[For the call with {}]\n", quoted)});
    return result;
  }

  // Where a call or a result has no id, the calls that are left are answered in their order.
  static void PairByPosition(std::map<const ToolCall*, ChatMessage*>& answers,
                             std::vector<ChatMessage*>& unpaired) {
    auto slot = answers.begin();
    std::vector<ChatMessage*> orphans;
    for (ChatMessage* result : unpaired) {
      while (slot != answers.end() && slot->second != nullptr) ++slot;
      const bool fits =
          slot != answers.end() && (slot->first->id.empty() || result->tool_call_id.empty());
      if (result->name.empty()) result->name = fits ? slot->first->name : kStandInTool;
      if (fits) {
        slot->second = result;
      } else {
        orphans.push_back(result);
      }
    }
    unpaired = std::move(orphans);
  }

  void AddInOrder(const std::map<const ToolCall*, ChatMessage*>& answers,
                  std::span<ChatMessage* const> late) {
    std::map<std::string_view, size_t> results_left;
    for (const ChatMessage* result : late) ++results_left[result->name];
    const std::map<std::string_view, size_t> late_by_tool = results_left;
    for (const auto& [call, result] : answers)
      results_left[call->name] += result != nullptr ? 1 : 0;
    for (const auto& [call, result] : answers) {
      if (result != nullptr) {
        --results_left[call->name];
        if (late_by_tool.contains(call->name)) SayWhichCall(*call, *result);
        Add(std::move(*result));
      } else if (results_left[call->name] > 0) {
        Add({.role = ChatRole::kTool, .content = {{"[No result.]"}}, .name = call->name});
      }
    }
  }

  // Adds a result without its id, which would make the renderer sort it again.
  void Add(ChatMessage result) {
    result.tool_call_id.clear();
    arranged_.push_back(std::move(result));
  }

  Messages messages_;
  CallIndex index_;
  std::map<std::string_view, size_t> calls_by_tool_;  // Each tool's calls so far.
  std::vector<ChatMessage> arranged_;
};

}  // namespace

void NameResults(std::vector<ChatMessage>& messages) {
  CallIndex index(messages);
  for (auto next = messages.begin(); next != messages.end();) {
    if (!IsResult(*next)) {
      index.Add(*next++);
      continue;
    }
    const Messages run(next, std::find_if_not(next, messages.end(), IsResult));
    next += std::ssize(run);
    if (!std::ranges::all_of(run, [&](const ChatMessage& result) { return index.Has(result); }))
      continue;
    for (ChatMessage& result : run) result.name = index.Answer(result)->name;
  }
}

void ArrangeResults(std::vector<ChatMessage>& messages) {
  MergeSplitTurns(messages);
  messages = ResultArranger(messages).Arrange();
}

}  // namespace deltafin::text
