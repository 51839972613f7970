#include "api/anthropic/messages_history.h"

#include <algorithm>
#include <array>

#include "api/built_in_tools.h"
#include "api/request_fields.h"
#include "text/chat/history.h"

namespace deltafin::api {
namespace {

using Type = text::JsonValue::Type;
using Parts = std::vector<text::ContentPart>;

// Claude Code begins its system prompt with such a line. It differs in each request, and so would
// keep any saved prefix from matching.
constexpr std::string_view kBillingLine = "x-anthropic-billing-header:";

// Hosted tools that agents declare routinely and can do without, so they are left out, not refused.
constexpr auto kServerToolTypes = std::to_array<std::string_view>(
    {"web_search_", "web_fetch_", "code_execution_", "tool_search_tool_", "advisor_"});

class HistoryReader {
 public:
  HistoryReader(ToolSet& tools, text::ChatRequest& request)
      : tools_(tools), request_(request), messages_(request.messages) {}

  std::optional<text::JsonField> Read(const text::JsonField& body) && {
    ReadTools(body["tools"]);
    ReadSystemPrompt(body["system"]);
    const std::vector<text::JsonField> items = body["messages"].Items();
    if (items.empty()) body["messages"].Refuse("at least one message");
    size_t users_left = std::ranges::count_if(
        items, [](const text::JsonField& item) { return item["role"].String() == "user"; });
    for (const text::JsonField& item : items) {
      const std::string& role = item["role"].String();
      if (!item["content"].present() && !item["output_config"].present())
        item["content"].Refuse("a string or an array of blocks");
      if (role == "user") {
        --users_left;
        ReadUser(item["content"]);
      } else if (role == "assistant") {
        ReadAssistant(item["content"]);
      } else if (role == "system") {
        ReadSystemMessage(item, users_left > 0);
      } else {
        item["role"].Refuse("one of user, assistant, system");
      }
      if (role != "assistant") tools_.ShowHere();
    }
    if (messages_.empty()) items.front()["content"].Refuse("at least one block");
    tools_.OfferDeferred();
    tools_.ShowAtHead();
    return effort_;
  }

 private:
  // Returns the model's name for the tool, or nothing if it is hosted.
  std::optional<std::string> Define(const text::JsonField& tool) {
    const std::string type = tool["type"].StringOrEmpty();
    if (type.empty() || type == "custom" || tool["input_schema"].present()) {
      if (!tool["input_schema"].present()) tool["input_schema"].Refuse("an object");
      NoteIndirectTool(tool, request_);
      return tools_.Define(text::DeclareFunction(tool, "input_schema"));
    }
    if (std::optional<text::DeclaredTool> built_in = DeclareMessagesBuiltIn(tool)) {
      NoteIndirectTool(tool, request_);
      return tools_.Define(std::move(*built_in));
    }
    const auto is_of = [&](std::string_view hosted) { return type.starts_with(hosted); };
    if (std::ranges::none_of(kServerToolTypes, is_of))
      tool["type"].Lack("run the tool on the client, and declare it with an `input_schema`");
    request_.left_out.push_back(tool.path());
    return std::nullopt;
  }

  void ReadTools(const text::JsonField& list) {
    std::set<std::string> names;
    for (const text::JsonField& tool : list.Items()) {
      const std::optional<std::string> name = Define(tool);
      if (!name) continue;
      if (!names.insert(*name).second) tool["name"].Refuse("the name of no other tool");
      if (!tool["defer_loading"].IsTrue()) tools_.Offer(*name);
    }
    tools_.ShowAtHead();
  }

  void ChangeTools(const text::JsonField& block) {
    const text::JsonField tool = block["tool"];
    std::optional<std::string> name;
    if (tool["definition"].present()) name = Define(tool["definition"]);
    if (tool["type"].String() == "tool_reference") name = tool["name"].String();
    if (!name) return;
    block["type"].String() == "tool_addition" ? tools_.Offer(*name) : tools_.Withdraw(*name);
  }

  static text::ContentPart ReadImage(const text::JsonField& block) {
    const text::JsonField source = block["source"];
    if (block["data"].present()) return UnreadablePart(block, text::Unreadable::kUnknown, "text");
    if (source["type"].String() != "base64")
      return UnreadablePart(block, text::Unreadable::kLinkedImage, "text");
    text::ContentPart image = text::ImagePart(block, "data:;base64," + source["data"].String());
    image.may_shrink = block["transformations"]["oversized_image"].StringOrEmpty() != "error";
    return image;
  }

  // Adds a `document` or `search_result` block.
  void AddSource(const text::JsonField& block, Parts& parts) {
    for (const char* key : {"title", "source", "context"}) {
      if (block[key].Is(Type::kString) && !block[key].String().empty())
        parts.push_back({block[key].String() + "\n"});
    }
    if (block["citations"]["enabled"].IsTrue())
      request_.left_out.push_back(block["citations"].path());
    if (block["type"].String() == "search_result") return AddAll(block["content"], parts);
    const text::JsonField source = block["source"];
    const std::string& type = source["type"].String();
    if (type == "content") return AddAll(source["content"], parts);
    parts.push_back(type == "text" ? text::ContentPart{source["data"].String()}
                                   : UnreadablePart(block, text::Unreadable::kFile, "text"));
  }

  // Adds a block of a kind that any role may have.
  void Add(const text::JsonField& block, Parts& parts) {
    const std::string& type = block["type"].String();
    if (type == "text") {
      parts.push_back({block["text"].String()});
    } else if (type == "image") {
      parts.push_back(ReadImage(block));
    } else if (type == "document" || type == "search_result") {
      AddSource(block, parts);
    } else if (type == "tool_reference") {
      parts.push_back({block["tool_name"].String() + "\n"});
      tools_.Offer(block["tool_name"].String());
    } else if (type == "tool_addition" || type == "tool_removal") {
      ChangeTools(block);
    } else if (type == "compaction") {
      if (block["content"].present()) parts.push_back({block["content"].String()});
      for (const text::JsonField& change : block["tool_changes"].Items()) ChangeTools(change);
    } else if (type == "browser_state") {
      parts.push_back({text::SpacedJson(block.value())});
    } else if (type == "container_upload") {
      parts.push_back(UnreadablePart(block, text::Unreadable::kFile, "text"));
    } else if (type == "thinking" || type == "tool_use" || type == "tool_result") {
      block["type"].Refuse("one that this role can have, such as text or image");
    } else if (IsHostedItem(type)) {
      AddNoteOnHostedItem(block, messages_);
    } else if (type != "fallback" && type != "redacted_thinking") {
      parts.push_back(UnreadablePart(block, text::Unreadable::kUnknown, "text"));
    }
  }

  void AddAll(const text::JsonField& content, Parts& parts) {
    if (content.Is(Type::kString)) return parts.push_back({content.String()});
    for (const text::JsonField& block : content.Items()) Add(block, parts);
  }

  void ReadSystemPrompt(const text::JsonField& system) {
    Parts parts;
    AddAll(system, parts);
    for (text::ContentPart& part : parts) {
      if (!part.text.starts_with(kBillingLine)) continue;
      part.text.erase(0, part.text.find_first_not_of("\r\n", part.text.find('\n')));
    }
    std::erase_if(parts, [](const text::ContentPart& part) { return part.text.empty(); });
    if (!parts.empty()) messages_.push_back({text::ChatRole::kSystem, std::move(parts)});
  }

  void ReadSystemMessage(const text::JsonField& item, bool does_user_follow) {
    if (item["output_config"]["effort"].present()) effort_ = item["output_config"]["effort"];
    Parts parts;
    AddAll(item["content"], parts);
    const bool is_cleared =
        does_user_follow && item["clear_at"].StringOrEmpty() == "next_user_message";
    if (!parts.empty() && !is_cleared)
      messages_.push_back({text::ChatRole::kSystem, std::move(parts)});
  }

  void ReadAssistant(const text::JsonField& content) {
    text::ChatMessage message = {text::ChatRole::kAssistant};
    if (content.Is(Type::kString))
      return AddReply({text::ChatRole::kAssistant, {{content.String()}}});
    for (const text::JsonField& block : content.Items()) {
      const std::string& type = block["type"].String();
      if (type == "thinking") {
        const std::string& shown = block["thinking"].String();
        message.reasoning += shown.empty() ? ReadOpaqueReasoning(block["signature"]) : shown;
      } else if (type == "tool_use") {
        if (!block["input"].Is(Type::kObject)) block["input"].Refuse("an object");
        message.tool_calls.push_back({block["id"].String(), block["name"].String(),
                                      text::SpacedJson(block["input"].value())});
      } else {
        Add(block, message.content);
      }
    }
    AddReply(std::move(message));
  }

  // As in Anthropic's API, the assistant's messages in a row are one reply.
  void AddReply(text::ChatMessage message) {
    const bool goes_on = !messages_.empty() &&
                         messages_.back().role == text::ChatRole::kAssistant &&
                         messages_.back().tool_calls.empty();
    if (goes_on) return text::AppendPiece(std::move(message), messages_.back());
    messages_.push_back(std::move(message));
  }

  // K3's format has no mark for how a call went, so the text must tell.
  void ReadResult(const text::JsonField& block) {
    text::ChatMessage result = {.role = text::ChatRole::kTool,
                                .tool_call_id = block["tool_use_id"].String()};
    const std::string status = block["status"].StringOrEmpty();
    if (block["is_error"].IsTrue() || status == "failed") result.content.push_back({"Error: "});
    if (status == "running") result.content.push_back({"Still running: "});
    AddAll(block["content"], result.content);
    messages_.push_back(std::move(result));
  }

  // Each result is a message of its own, and what else the user says comes after them.
  void ReadUser(const text::JsonField& content) {
    if (content.Is(Type::kString))
      return messages_.push_back({text::ChatRole::kUser, {{content.String()}}});
    Parts rest;
    for (const text::JsonField& block : content.Items())
      block["type"].String() == "tool_result" ? ReadResult(block) : Add(block, rest);
    if (!rest.empty()) messages_.push_back({text::ChatRole::kUser, std::move(rest)});
  }

  ToolSet& tools_;
  text::ChatRequest& request_;
  std::vector<text::ChatMessage>& messages_;
  std::optional<text::JsonField> effort_;
};

}  // namespace

std::optional<text::JsonField> ReadMessagesHistory(const text::JsonField& body, ToolSet& tools,
                                                   text::ChatRequest& request) {
  return HistoryReader(tools, request).Read(body);
}

}  // namespace deltafin::api
