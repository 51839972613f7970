#include "api/openai/responses_tools.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "api/built_in_tools.h"
#include "api/request_fields.h"

namespace deltafin::api {
namespace {

// Hosted tools that agents declare routinely and can do without, so they are left out, not refused.
constexpr auto kHostedToolTypes = std::to_array<std::string_view>(
    {"web_search", "file_search", "code_interpreter", "image_generation", "tool_search", "shell",
     "programmatic_tool_calling", "clock", "video_read"});

std::optional<text::DeclaredTool> DeclareResponsesTool(const text::JsonField& tool,
                                                       ToolSource source,
                                                       text::ChatRequest& request) {
  const std::string& type = tool["type"].String();
  if (type == "function") return text::DeclareFunction(tool, "parameters");
  if (type == "custom") return text::DeclareCustomTool(tool, tool["format"], request);
  if (std::optional<text::DeclaredTool> built_in = DeclareResponsesBuiltIn(tool)) return built_in;
  const auto is_of = [&](std::string_view hosted) { return type.starts_with(hosted); };
  if (source == ToolSource::kDeclaration && std::ranges::none_of(kHostedToolTypes, is_of))
    tool["type"].Lack("run the tool on the client, and declare it as a `function`");
  request.left_out.push_back(tool.path());
  return std::nullopt;
}

class ToolListReader {
 public:
  ToolListReader(ToolSource source, ToolSet& tools, text::ChatRequest& request)
      : source_(source), tools_(tools), request_(request) {}

  void Read(const text::JsonField& tool) {
    if (tool["type"].String() != "namespace") return Add(tool, "", "");
    // Only the first tool gets the namespace's description, which can be a whole manual.
    std::string about = tool["description"].StringOrEmpty();
    const std::string& name_space = tool["name"].Name();
    if (!about.empty()) about = fmt::format("About the {} tools: {}", name_space, about);
    if (!tool["tools"].present()) tool["tools"].Refuse("an array");
    for (const text::JsonField& inner : tool["tools"].Items())
      Add(inner, name_space, std::exchange(about, {}));
  }

  std::vector<std::string> names() const { return {names_.begin(), names_.end()}; }

 private:
  void Add(const text::JsonField& tool, const std::string& name_space, const std::string& about) {
    std::optional<text::DeclaredTool> declared = DeclareResponsesTool(tool, source_, request_);
    if (!declared) return;
    NoteIndirectTool(tool, request_);
    declared->origin.name_space = name_space;
    if (!about.empty()) {
      const std::string own = tool["description"].StringOrEmpty();
      declared->function.Set("description",
                             text::JsonString(own + (own.empty() ? "" : "\n\n") + about));
    }
    const std::string name = tools_.Define(std::move(*declared));
    if (!names_.insert(name).second && source_ == ToolSource::kDeclaration)
      tool["name"].Or(tool["type"]).Refuse("the name of no other tool");
    if (source_ == ToolSource::kHistory || !tool["defer_loading"].IsTrue()) tools_.Offer(name);
  }

  ToolSource source_;
  ToolSet& tools_;
  text::ChatRequest& request_;
  std::set<std::string> names_;
};

// The model's names for the tools that a reference means. Empty for a hosted tool.
std::vector<std::string> Resolve(const text::JsonField& reference, const ToolSet& tools) {
  const std::string& type = reference["type"].String();
  if (type == "namespace") return tools.NamesIn(reference["name"].Name());
  if (type == "function" || type == "custom")
    return {tools.NameOf(reference["namespace"].StringOrEmpty(), reference["name"].String())};
  if (FindBuiltInTool(type) != nullptr) return {tools.NameOf("", type)};
  return {};
}

}  // namespace

std::vector<std::string> AddResponsesTools(const text::JsonField& list, ToolSource source,
                                           ToolSet& tools, text::ChatRequest& request) {
  ToolListReader reader(source, tools, request);
  for (const text::JsonField& tool : list.Items()) reader.Read(tool);
  return reader.names();
}

void UpdateResponsesTools(const text::JsonField& update, ToolSet& tools,
                          text::ChatRequest& request) {
  if (update["replace"].present()) tools.WithdrawAll();
  for (const text::JsonField& entry : update["replace"].Or(update["add"]).Items()) {
    if (entry["definition"].present()) {
      ToolListReader(ToolSource::kHistory, tools, request).Read(entry["definition"]);
      continue;
    }
    for (const std::string& name : Resolve(entry["reference"], tools)) tools.Offer(name);
  }
  for (const text::JsonField& reference : update["remove"].Items()) {
    for (const std::string& name : Resolve(reference, tools)) tools.Withdraw(name);
  }
}

text::ToolChoice ReadResponsesToolChoice(const text::JsonField& field, const ToolSet& tools) {
  if (!field.present()) return {};
  if (!field.Is(text::JsonValue::Type::kObject)) return {text::ReadToolChoiceMode(field)};
  const std::string& type = field["type"].String();
  if (type == "allowed_tools") {
    std::set<std::string> allowed;
    for (const text::JsonField& reference : field["tools"].Items()) {
      for (std::string& name : Resolve(reference, tools)) allowed.insert(std::move(name));
    }
    return {.kind = text::ReadToolChoiceMode(field["mode"]), .allowed = std::move(allowed)};
  }
  const std::vector<std::string> names = Resolve(field, tools);
  if (names.empty() || type == "namespace")
    field["type"].Lack("choose a `function` or a `custom` tool, or `auto`");
  return {text::ToolChoice::Kind::kNamed, names.front()};
}

}  // namespace deltafin::api
