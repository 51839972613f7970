#include "api/built_in_tools.h"

#include <algorithm>
#include <array>

#include "text/json/json_reader.h"

namespace deltafin::api {
namespace {

constexpr auto kBuiltInItems = std::to_array<BuiltInItems>({
    {"local_shell", "action", R"({"type": "exec", "command": [], "env": {}})"},
    {"shell", "action", R"({"commands": []})"},
    {"apply_patch", "operation", R"({"type": "update_file", "path": "", "diff": ""})"},
    {"tool_search", "arguments", "{}"},
});

struct BuiltInFunction {
  std::string_view type;  // In Messages only a prefix, since a date follows.
  std::string_view description;
  std::string_view properties;
  std::string_view required;
};

constexpr auto kResponsesFunctions = std::to_array<BuiltInFunction>({
    {"local_shell", "Runs a program, given with its arguments, and returns its output.",
     R"({"command": {"type": "array", "items": {"type": "string"}},
         "working_directory": {"type": "string"}, "timeout_ms": {"type": "integer"}})",
     R"(["command"])"},
    {"shell", "Runs shell commands in order, and returns the output of each.",
     R"({"commands": {"type": "array", "items": {"type": "string"}},
         "timeout_ms": {"type": "integer"}, "max_output_length": {"type": "integer"}})",
     R"(["commands"])"},
    {"apply_patch",
     "Creates, updates or deletes one file. For a new file, each line of `diff` begins with +. For "
     "an update, `diff` has hunks: a line @@, and then lines that begin with a space (context), - "
     "(removed) or + (added). It has no file headers and no line numbers.",
     R"({"type": {"enum": ["create_file", "update_file", "delete_file"]},
         "path": {"type": "string"}, "diff": {"type": "string"}})",
     R"(["type", "path"])"},
    {"tool_search", "Finds more tools, and makes them available.",
     R"({"query": {"type": "string"}})", R"(["query"])"},
});

// The first entry whose prefix matches is used.
constexpr auto kMessagesFunctions = std::to_array<BuiltInFunction>({
    {"bash_", "Runs a command in a bash shell that keeps its state, or restarts that shell.",
     R"({"command": {"type": "string"}, "restart": {"type": "boolean"}})", "[]"},
    {"text_editor_20250728",
     "Views a file or a folder, creates a file from `file_text`, replaces the one occurrence of "
     "`old_str` with `new_str`, or inserts `insert_text` after the line `insert_line`.",
     R"({"command": {"enum": ["view", "create", "str_replace", "insert"]},
         "path": {"type": "string"}, "view_range": {"type": "array", "items": {"type": "integer"}},
         "file_text": {"type": "string"}, "old_str": {"type": "string"},
         "new_str": {"type": "string"}, "insert_line": {"type": "integer"},
         "insert_text": {"type": "string"}})",
     R"(["command", "path"])"},
    {"text_editor_",
     "Views a file or a folder, creates a file from `file_text`, replaces the one occurrence of "
     "`old_str` with `new_str`, or inserts `new_str` after the line `insert_line`.",
     R"({"command": {"enum": ["view", "create", "str_replace", "insert"]},
         "path": {"type": "string"}, "view_range": {"type": "array", "items": {"type": "integer"}},
         "file_text": {"type": "string"}, "old_str": {"type": "string"},
         "new_str": {"type": "string"}, "insert_line": {"type": "integer"}})",
     R"(["command", "path"])"},
    {"memory_",
     "Keeps notes between conversations, as files under /memories. Views a file or a folder, "
     "creates a file from `file_text`, replaces `old_str` with `new_str`, inserts `insert_text` "
     "after the line `insert_line`, deletes `path`, or renames `old_path` to `new_path`.",
     R"({"command": {"enum": ["view", "create", "str_replace", "insert", "delete", "rename"]},
         "path": {"type": "string"}, "view_range": {"type": "array", "items": {"type": "integer"}},
         "file_text": {"type": "string"}, "old_str": {"type": "string"},
         "new_str": {"type": "string"}, "insert_line": {"type": "integer"},
         "insert_text": {"type": "string"}, "old_path": {"type": "string"},
         "new_path": {"type": "string"}})",
     R"(["command"])"},
    {"wait_", "Waits until a tool call that is still running has a result.",
     R"({"timeout_seconds": {"type": "integer"}})", "[]"},
});

text::DeclaredTool DeclareBuiltIn(const text::JsonField& tool, const BuiltInFunction& known,
                                  std::string type, const std::string& name) {
  text::JsonValue parameters =
      text::ParseJson(R"({"type": "object", "additionalProperties": false})", "");
  parameters.Set("properties", text::ParseJson(known.properties, ""));
  parameters.Set("required", text::ParseJson(known.required, ""));
  text::DeclaredTool declared = {
      {.type = std::move(type), .name = name, .schema_path = tool.path()}, text::JsonObject()};
  declared.function.Set("description", text::JsonString(std::string(known.description)));
  declared.function.Set("parameters", std::move(parameters));
  for (const char* key :
       {"description", "parameters", "input_examples", "strict", "max_wait_seconds"}) {
    if (tool[key].present()) declared.function.Set(key, tool[key].value());
  }
  return declared;
}

}  // namespace

const BuiltInItems* FindBuiltInTool(std::string_view type) {
  const auto found = std::ranges::find(kBuiltInItems, type, &BuiltInItems::type);
  return found == kBuiltInItems.end() ? nullptr : &*found;
}

const BuiltInItems* FindBuiltInCall(std::string_view item_type) {
  constexpr std::string_view kSuffix = "_call";
  if (!item_type.ends_with(kSuffix)) return nullptr;
  return FindBuiltInTool(item_type.substr(0, item_type.size() - kSuffix.size()));
}

std::optional<text::DeclaredTool> DeclareResponsesBuiltIn(const text::JsonField& tool) {
  const std::string& type = tool["type"].String();
  const auto known = std::ranges::find(kResponsesFunctions, type, &BuiltInFunction::type);
  if (known == kResponsesFunctions.end()) return std::nullopt;
  const bool is_hosted = tool["environment"]["type"].StringOrEmpty().starts_with("container") ||
                         (type == "tool_search" && tool["execution"].StringOrEmpty() != "client");
  if (is_hosted) return std::nullopt;
  text::DeclaredTool declared = DeclareBuiltIn(tool, *known, type, type);
  declared.origin.is_always_held = true;  // The arguments become an item that clients check.
  if (const text::JsonField skills = tool["environment"]["skills"]; skills.present())
    declared.function.Set("skills", skills.value());
  return declared;
}

std::optional<text::DeclaredTool> DeclareMessagesBuiltIn(const text::JsonField& tool) {
  for (const BuiltInFunction& known : kMessagesFunctions) {
    if (tool["type"].String().starts_with(known.type))
      return DeclareBuiltIn(tool, known, "function", tool["name"].Name());
  }
  return std::nullopt;
}

}  // namespace deltafin::api
